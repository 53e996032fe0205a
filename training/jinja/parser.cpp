// Jinja's grammar of statements.

#include "training/jinja/expression_parser.h"

namespace ingot::jinja {

namespace {

constexpr size_t kMaxSourceBytes = size_t{1} << 20U;

class Parser {
public:
  Parser(std::string_view source, Syntax& syntax, int& line)
      : in_(tokenize(source, line), syntax, line), syntax_(syntax), line_(line) {}

  /// The statements before a tag with one of the `ends`, whose name comes next. Without `ends`,
  /// those up to the end of the template.
  Block block(std::initializer_list<std::string_view> ends) {
    const ExpressionParser::Level level(in_);
    const int firstLine = line_;
    Block statements;
    for (Token::Type type = {}; (type = in_.peek().type) != Token::Type::end;) {
      const Token& token = in_.expect(type, "");
      if (type == Token::Type::text) {
        statements.push_back({Type::output, line_, {{.value = in_.intern(token.text)}}});
        continue;
      }
      if (type == Token::Type::outputStart)
        statements.push_back({Type::output, line_, {in_.tuple()}});
      else if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.sees(end); }))
        return statements;
      else
        statements.push_back(statement());
      closeTag();
    }
    line_ = firstLine;
    if (!std::empty(ends))
      refuse("there is no '{}' for this block", *std::rbegin(ends));
    return statements;
  }

private:
  using Type = Statement::Type;

  /// What encloses the statements that are being parsed.
  struct Context {
    bool isInLoop = false;
    bool isGlobal = true;
  };

  void closeTag() { in_.expect(Token::Type::tagEnd, "the end of the tag"); }

  /// Closes the tag, and parses the block after it.
  Block body(std::initializer_list<std::string_view> ends, Context context) {
    in_.accept(":");
    closeTag();
    std::swap(context, context_);
    Block statements = block(ends);
    context_ = context;
    return statements;
  }

  /// A block whose text is taken as a whole, so that `break` cannot leave it.
  Block closedBody(std::string_view end) {
    Block statements = body({end}, {.isGlobal = false});
    in_.expect(end);
    return statements;
  }

  /// Parses up to the end of the statement's last tag.
  Statement statement() {
    const std::string& tag = in_.expect(Token::Type::name, "the name of a tag").text;
    if (tag == "if")
      return branch();
    if (tag == "for")
      return loop();
    if (tag == "set")
      return assignment();
    if (tag == "macro")
      return macro();
    if (tag == "filter")
      return {Type::output, line_, {filters(in_.filter(captured()))}, {closedBody("endfilter")}};
    if (tag == "generation") {
      syntax_.marksGeneration = true;
      return {Type::generation, line_, {}, {closedBody("endgeneration")}};
    }
    const bool isJump = tag == "break" || tag == "continue";
    if (isJump && context_.isInLoop)
      return {tag == "break" ? Type::breakLoop : Type::continueLoop, line_};
    if (isJump || tag.starts_with("end") || tag == "else" || tag == "elif")
      refuse("'{:.40}' does not belong to the block that it is in", tag);
    refuse("the tag '{:.40}' is not supported", tag);
  }

  Statement branch() {
    Statement result = {Type::branch, line_};
    do {
      result.expressions.push_back(in_.tuple(/*allowsConditional=*/false));
      result.blocks.push_back(body({"elif", "else", "endif"}, context_));
    } while (in_.accept("elif"));
    if (in_.accept("else"))
      result.blocks.push_back(body({"endif"}, context_));
    in_.expect("endif");
    return result;
  }

  /// A variable, a namespace's attribute, or a tuple of those.
  Expression target() {
    const ExpressionParser::Level level(in_);
    Expression all = {Expression::Type::tuple, line_};
    do {
      if (in_.accept("(")) {
        all.operands.push_back(target());
        in_.expect(")");
      } else if (Expression name = in_.variable(); in_.accept(".")) {
        all.operands.push_back({Expression::Type::attribute,
                                line_,
                                in_.intern(in_.expect(Token::Type::name, "a name").text),
                                {std::move(name)}});
      } else {
        all.operands.push_back(std::move(name));
      }
    } while (in_.accept(","));
    return all.operands.size() == 1 ? std::move(all.operands.front()) : std::move(all);
  }

  Statement loop() {
    Statement result = {Type::loop, line_};
    Expression names = target();
    in_.expect("in");
    result.expressions.push_back(in_.tuple(/*allowsConditional=*/false));
    result.expressions.push_back(std::move(names));
    if (in_.accept("if"))
      result.expressions.push_back(in_.expression());
    if (in_.sees("recursive"))
      refuse("recursive loops are not supported");
    result.blocks.push_back(body({"else", "endfor"}, {.isInLoop = true, .isGlobal = false}));
    result.blocks.push_back(in_.accept("else") ? body({"endfor"}, {context_.isInLoop, false})
                                               : Block());
    in_.expect("endfor");
    return result;
  }

  Expression captured() const { return {Expression::Type::captured, line_}; }

  Expression filters(Expression subject) {
    while (in_.accept("|"))
      subject = in_.filter(std::move(subject));
    return subject;
  }

  Statement assignment() {
    Statement result = {Type::assignment, line_};
    Expression names = target();
    const bool hasBlock = !in_.accept("=");
    result.expressions.push_back(hasBlock ? filters(captured()) : in_.tuple());
    result.expressions.push_back(std::move(names));
    if (hasBlock)
      result.blocks.push_back(closedBody("endset"));
    return result;
  }

  Statement macro() {
    // A macro sees only its own variables and the global ones.
    if (!context_.isGlobal)
      refuse("a macro within a loop, a macro or another block than 'if' is not supported");
    const int line = line_;
    Expression name = in_.variable();
    Macro result = {name.value.view()};
    in_.expect("(");
    while (!in_.sees(")")) {
      const Expression parameter = in_.variable();
      result.parameterNames.push_back(parameter.value.view());
      result.parameters.push_back(parameter.variable);
      if (in_.accept("="))
        result.defaults.push_back(in_.expression());
      else if (!result.defaults.empty())
        refuse("a parameter without a default follows one with a default");
      if (!in_.accept(","))
        break;
    }
    in_.expect(")");
    result.body = closedBody("endmacro");
    const Value value = Value::callable(Kind::macro, std::ssize(syntax_.macros));
    syntax_.macros.push_back(std::move(result));
    return {Type::assignment, line, {{.value = value}, std::move(name)}};
  }

  ExpressionParser in_;
  Syntax& syntax_;
  int& line_;
  Context context_;
};

} // namespace

Syntax parse(std::string_view source) {
  int line = 1;
  try {
    if (source.size() > kMaxSourceBytes)
      refuse("the template has {} bytes, and the limit is {}", source.size(), kMaxSourceBytes);
    Syntax syntax;
    syntax.body = Parser(source, syntax, line).block({});
    return syntax;
  } catch (const InputError& error) {
    refuse("line {}: {}", line, error.what());
  }
}

} // namespace ingot::jinja
