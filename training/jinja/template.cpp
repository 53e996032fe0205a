// Renders a template by walking its syntax.

#include "training/jinja/template.h"

#include "training/jinja/print.h"
#include "training/jinja/syntax.h"

namespace ingot::jinja {

namespace {

class Renderer {
public:
  Renderer(const Syntax& syntax, const Entries& variables, Budget& budget)
      : syntax_(syntax), budget_(budget), globals_(syntax.variables.size()) {
    budget.spend(globals_.size() + variables.size());
    const auto define = [&](std::string_view name, const Value& value) {
      if (const auto found = syntax.variables.find(name); found != syntax.variables.end())
        globals_[found->second] = value;
    };
    for (int64_t index = 0; const Builtin& global : globalFunctions())
      define(global.name, Value::callable(Kind::function, index++));
    for (const auto& [name, value] : variables)
      define(name.view(), value);
  }

  Text render() {
    try {
      Text out;
      run(syntax_.body, out);
      return out;
    } catch (const InputError& error) {
      refuse("line {}: {}", line_, error.what());
    }
  }

private:
  enum class Flow : uint8_t { onward, breaks, continues };
  static constexpr size_t kGlobalScope = SIZE_MAX;

  struct Local {
    int variable;
    Value value;
  };

  /// What is set while it lives is forgotten after it. A macro's also hides its caller's variables.
  class Scope {
  public:
    explicit Scope(Renderer& renderer, bool isMacro = false)
        : renderer_(renderer), frame_(renderer.frame_),
          scope_(std::exchange(renderer.scope_, renderer.locals_.size())) {
      if (isMacro)
        renderer.frame_ = renderer.scope_;
    }
    ~Scope() {
      renderer_.locals_.resize(std::exchange(renderer_.scope_, scope_));
      renderer_.frame_ = frame_;
    }

  private:
    Renderer& renderer_;
    size_t frame_;
    size_t scope_;
  };

  /// An error ends the rendering, so nothing needs to undo this.
  void descend() {
    budget_.spend(1);
    if (++depth_ > 2 * kMaxNesting)
      refuse("macros and blocks nest deeper than the limit of {}", 2 * kMaxNesting);
  }

  Value* findLocal(int variable, size_t from) {
    budget_.spendOnBytes(locals_.size() - from);
    for (size_t at = locals_.size(); at > from; --at) {
      if (locals_[at - 1].variable == variable)
        return &locals_[at - 1].value;
    }
    return nullptr;
  }

  void assign(const Expression& target, Value value) {
    if (target.type == Expression::Type::attribute) {
      const Value object = evaluate(target.operands[0]);
      budget_.spendOnBytes(object.is(Kind::nameSpace) ? 4 * object.entries().size() : 0);
      object.assign(target.value, std::move(value));
    } else if (target.type == Expression::Type::tuple) {
      const Value all = itemsOf(value, budget_);
      if (all.items().size() != target.operands.size())
        refuse("cannot unpack {} values into {}", all.items().size(), target.operands.size());
      budget_.spend(target.operands.size());
      for (size_t i = 0; i < target.operands.size(); ++i)
        assign(target.operands[i], all.items()[i]);
    } else if (scope_ == kGlobalScope) {
      globals_[target.variable] = std::move(value);
    } else if (Value* local = findLocal(target.variable, scope_)) {
      *local = std::move(value);
    } else {
      locals_.push_back({target.variable, std::move(value)});
    }
  }

  Flow run(const Block& block, Text& out) {
    descend();
    Flow flow = Flow::onward;
    for (auto next = block.begin(); next != block.end() && flow == Flow::onward; ++next)
      flow = run(*next, out);
    --depth_;
    return flow;
  }

  Text capture(const Block& block) {
    const Scope scope(*this);
    Text text;
    run(block, text);
    return text;
  }

  Flow run(const Statement& statement, Text& out) {
    using Type = Statement::Type;
    const auto& [type, line, expressions, blocks] = statement;
    line_ = line;
    switch (type) {
    case Type::output:
    case Type::assignment: {
      if (!blocks.empty())
        captured_ = Value(capture(blocks[0]));
      Value value = evaluate(expressions[0]);
      line_ = line;
      type == Type::output ? print(value, out, budget_) : assign(expressions[1], std::move(value));
      return Flow::onward;
    }
    case Type::branch:
      for (size_t i = 0; i < blocks.size(); ++i) {
        if (i == expressions.size() || evaluate(expressions[i]).isTrue())
          return run(blocks[i], out);
      }
      return Flow::onward;
    case Type::loop:
      return runLoop(statement, out);
    case Type::generation: {
      const Text text = capture(blocks[0]);
      text.forEachRun(text.view(), [&](std::string_view bytes, Source source) {
        out.append(bytes, {source.origin, /*isGenerated=*/true});
      });
      return Flow::onward;
    }
    default:
      return type == Type::breakLoop ? Flow::breaks : Flow::continues;
    }
  }

  Flow runLoop(const Statement& statement, Text& out) {
    const Expression& target = statement.expressions[1];
    Value all = itemsOf(evaluate(statement.expressions[0]), budget_);
    if (statement.expressions.size() > 2) {
      Items kept;
      for (const Value& item : all.items()) {
        const Scope scope(*this);
        assign(target, item);
        if (evaluate(statement.expressions[2]).isTrue())
          kept.push_back(item);
      }
      all = Value(std::move(kept));
    }
    const Items& items = all.items();
    const auto loop = std::make_shared<Loop>(Loop{all});
    // As in Jinja, the `else` block runs unless some iteration reaches the body's end.
    bool hasFinishedOne = false;
    for (int64_t index = 0; index < std::ssize(items); ++index) {
      const Scope scope(*this);
      loop->index = index;
      locals_.push_back({0, Value(loop)});
      line_ = statement.line;
      assign(target, items[index]);
      const Flow flow = run(statement.blocks[0], out);
      if (flow == Flow::breaks)
        break;
      hasFinishedOne |= flow == Flow::onward;
    }
    const Scope scope(*this);
    return hasFinishedOne ? Flow::onward : run(statement.blocks[1], out);
  }

  Value evaluate(const Expression& expression) {
    descend();
    Value value = valueOf(expression);
    --depth_;
    return value;
  }

  Value valueOf(const Expression& expression) {
    using Type = Expression::Type;
    const std::vector<Expression>& operands = expression.operands;
    switch (expression.type) {
    case Type::constant:
      return expression.value;
    case Type::variable: {
      const Value* local = findLocal(expression.variable, frame_);
      const Value& value = local ? *local : globals_[expression.variable];
      return value.isAbsent() ? Value::undefined(expression.value) : value;
    }
    case Type::captured:
      return std::move(captured_);
    case Type::logicalNot:
      return Value(!evaluate(operands[0]).isTrue());
    case Type::logicalAnd:
    case Type::logicalOr:
      for (const Expression& operand : std::span(operands).first(operands.size() - 1)) {
        if (Value value = evaluate(operand); value.isTrue() == (expression.type == Type::logicalOr))
          return value;
      }
      return evaluate(operands.back());
    case Type::conditional:
      if (evaluate(operands[1]).isTrue())
        return evaluate(operands[0]);
      return operands.size() > 2 ? evaluate(operands[2]) : Value::undefined();
    case Type::arithmetic:
    case Type::comparison:
      return chain(expression);
    case Type::attribute:
    case Type::subscript: {
      const Value object = evaluate(operands[0]);
      const Value key = operands.size() > 1 ? evaluate(operands[1]) : expression.value;
      line_ = expression.line;
      return (operands.size() > 1 ? subscriptOf : attributeOf)(object, key, budget_);
    }
    case Type::list:
    case Type::tuple:
    case Type::dict:
    case Type::slice:
      return combine(expression);
    default:
      return call(expression);
    }
  }

  Value chain(const Expression& expression) {
    const bool compares = expression.type == Expression::Type::comparison;
    Value left = evaluate(expression.operands[0]);
    for (size_t i = 0; i < expression.operators.size(); ++i) {
      Value right = evaluate(expression.operands[i + 1]);
      line_ = expression.line;
      const Operator op = expression.operators[i];
      if (compares && !compare(op, left, right, budget_))
        return Value(false);
      left = compares ? std::move(right) : compute(op, std::move(left), right, budget_);
    }
    return compares ? Value(true) : left;
  }

  Value combine(const Expression& expression) {
    using Type = Expression::Type;
    Items items;
    items.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands)
      items.push_back(evaluate(operand));
    line_ = expression.line;
    budget_.spend(4 + items.size());
    if (expression.type == Type::slice)
      return sliceOf(items[0], items[1], items[2], items[3], budget_);
    if (expression.type != Type::dict)
      return Value(std::move(items), expression.type == Type::list ? Flavor::plain : Flavor::tuple);
    Entries entries;
    for (size_t i = 0; i < items.size(); i += 2)
      setEntry(entries, items[i], items[i + 1], budget_);
    return Value(std::move(entries));
  }

  Value call(const Expression& expression) {
    using Type = Expression::Type;
    const Value subject = evaluate(expression.operands[0]);
    Call call = {"", budget_};
    for (const Expression& argument : std::span(expression.operands).subspan(1)) {
      if (argument.type == Type::keyword) {
        call.keywords.emplace_back(argument.value, evaluate(argument.operands[0]));
      } else if (argument.type == Type::keywords) {
        const Value more = evaluate(argument.operands[0]);
        budget_.spend(4 * more.entries().size());
        call.keywords.insert(call.keywords.end(), more.entries().begin(), more.entries().end());
      } else {
        call.positional.push_back(evaluate(argument));
      }
    }
    line_ = expression.line;
    if (expression.type != Type::call) {
      call.name = expression.value.view();
      if (expression.type == Type::test)
        return expression.function(subject, call);
      return invoke(expression.function ? expression.function : methodNamed(subject, call.name),
                    subject, call);
    }
    if (subject.is(Kind::macro))
      return expand(syntax_.macros[subject.index()], call);
    if (!subject.is(Kind::function))
      subject.refuseAs("a macro or a function");
    const Builtin& global = globalFunctions()[subject.index()];
    call.name = global.name;
    return invoke(global.function, subject, call);
  }

  Value expand(const Macro& macro, Call& call) {
    call.name = macro.name;
    Items arguments(macro.parameters.size());
    call.bindTo(macro.parameterNames, arguments);
    const Scope scope(*this, /*isMacro=*/true);
    const size_t required = arguments.size() - macro.defaults.size();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].isAbsent() && i >= required)
        arguments[i] = evaluate(macro.defaults[i - required]);
      locals_.push_back({macro.parameters[i], std::move(arguments[i])});
    }
    Text text;
    run(macro.body, text);
    return Value(std::move(text));
  }

  const Syntax& syntax_;
  Budget& budget_;
  /// By the number of the variable. Absent until it is set.
  Items globals_;
  std::vector<Local> locals_;
  /// The first of `locals_` that can be read, and the first that can be set.
  size_t frame_ = 0;
  size_t scope_ = kGlobalScope;
  Value captured_;
  int depth_ = 0;
  int line_ = 1;
};

} // namespace

Template::Template(std::string_view source) : syntax_(std::make_shared<Syntax>(parse(source))) {}

Text Template::render(const Entries& variables, Budget& budget) const {
  return Renderer(*syntax_, variables, budget).render();
}

bool Template::marksGeneration() const { return syntax_->marksGeneration; }

} // namespace ingot::jinja
