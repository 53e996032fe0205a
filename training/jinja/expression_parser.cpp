#include "training/jinja/expression_parser.h"

#include <charconv>

namespace ingot::jinja {

namespace {

void checkNesting(int depth, int limit) {
  if (depth > limit)
    refuse("the template nests deeper than the limit of {}", limit);
}

} // namespace

// A level of brackets takes a dozen frames of the parser.
ExpressionParser::Level::Level(ExpressionParser& parser) : depth_(parser.depth_) {
  checkNesting(depth_ + 1, kMaxNesting / 4);
  ++depth_;
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) &&
         token.text == word;
}

void ExpressionParser::advance() {
  line_ = peek().line;
  ++next_;
}

bool ExpressionParser::accept(std::string_view word) {
  const bool isNext = sees(word);
  if (isNext)
    advance();
  return isNext;
}

void ExpressionParser::refuseNext(std::string_view wanted) const {
  line_ = peek().line;
  refuse("expected {}, not '{:.40}'", wanted, peek().text);
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word))
    refuseNext(fmt::format("'{}'", word));
}

const Token& ExpressionParser::expect(Token::Type type, std::string_view what) {
  const Token& token = peek();
  if (token.type != type)
    refuseNext(what);
  advance();
  return token;
}

Value ExpressionParser::intern(std::string_view text) {
  return syntax_.strings.emplace_back(Text(text)).borrowed();
}

Expression ExpressionParser::node(Type type, Expression first) const {
  Expression parent = {type, line_};
  attach(parent, std::move(first));
  return parent;
}

void ExpressionParser::attach(Expression& parent, Expression operand) {
  parent.depth = std::max(parent.depth, operand.depth + 1);
  checkNesting(parent.depth, kMaxNesting);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::variable() {
  const std::string& name = expect(Token::Type::name, "a name").text;
  if (name == "varargs" || name == "kwargs" || name == "caller" || name == "lipsum" ||
      name == "cycler" || name == "joiner") {
    // Jinja defines these, so they must not pass for undefined. A template may define its own.
    if (!syntax_.variables.contains(name) && !sees("=") && !sees(",") && !sees(")"))
      refuse("'{}' is not supported", name);
  }
  const int number = syntax_.variables.emplace(name, syntax_.variables.size()).first->second;
  return {.type = Type::variable, .line = line_, .value = intern(name), .variable = number};
}

Expression ExpressionParser::tuple(bool allowsConditional) {
  const auto item = [&] { return allowsConditional ? expression() : logical(Type::logicalOr); };
  Expression first = item();
  if (!sees(","))
    return first;
  Expression all = node(Type::tuple, std::move(first));
  while (accept(",") && !sees(")") && peek().type != Token::Type::tagEnd)
    attach(all, item());
  return all;
}

Expression ExpressionParser::expression() {
  const Level level(*this);
  Expression result = logical(Type::logicalOr);
  while (accept("if")) {
    result = node(Type::conditional, std::move(result));
    attach(result, logical(Type::logicalOr));
    if (accept("else"))
      attach(result, expression());
  }
  return result;
}

Expression ExpressionParser::logical(Type type) {
  const bool isOr = type == Type::logicalOr;
  const auto operand = [&] { return isOr ? logical(Type::logicalAnd) : negation(); };
  Expression first = operand();
  if (!sees(isOr ? "or" : "and"))
    return first;
  Expression all = node(type, std::move(first));
  while (accept(isOr ? "or" : "and"))
    attach(all, operand());
  return all;
}

Expression ExpressionParser::negation() {
  if (!accept("not"))
    return comparison();
  const Level level(*this);
  return node(Type::logicalNot, negation());
}

std::optional<Operator> ExpressionParser::acceptOperator(std::span<const Spelling> spellings) {
  for (const auto& [symbol, op] : spellings) {
    if (op == Operator::notIn ? sees("in", 1) && accept("not") && accept("in") : accept(symbol))
      return op;
  }
  return std::nullopt;
}

Expression ExpressionParser::comparison() {
  static constexpr Spelling kComparisons[] = {
      {"==", Operator::equal},     {"!=", Operator::notEqual},  {"<", Operator::less},
      {"<=", Operator::lessEqual}, {">", Operator::greater},    {">=", Operator::greaterEqual},
      {"in", Operator::in},        {"not in", Operator::notIn},
  };
  Expression result = arithmetic(0);
  for (bool isFirst = true; const std::optional<Operator> op = acceptOperator(kComparisons);) {
    if (std::exchange(isFirst, false))
      result = node(Type::comparison, std::move(result));
    result.operators.push_back(*op);
    attach(result, arithmetic(0));
  }
  return result;
}

Expression ExpressionParser::arithmetic(size_t level) {
  // From the loosest to the tightest. All associate to the left, in Jinja even the power.
  static const std::vector<Spelling> kLevels[] = {
      {{"+", Operator::add}, {"-", Operator::subtract}},
      {{"~", Operator::concatenate}},
      {{"*", Operator::multiply},
       {"/", Operator::divide},
       {"//", Operator::floorDivide},
       {"%", Operator::modulo}},
      {{"**", Operator::power}},
  };
  if (level == std::size(kLevels))
    return unary(/*allowsFilters=*/true);
  Expression result = arithmetic(level + 1);
  for (bool isFirst = true; const std::optional<Operator> op = acceptOperator(kLevels[level]);) {
    if (std::exchange(isFirst, false))
      result = node(Type::arithmetic, std::move(result));
    result.operators.push_back(*op);
    attach(result, arithmetic(level + 1));
  }
  return result;
}

Expression ExpressionParser::unary(bool allowsFilters) {
  Expression result;
  if (const bool isMinus = accept("-"); isMinus || accept("+")) {
    const Level level(*this);
    result = node(Type::arithmetic, leaf(Value(int64_t{0})));
    result.operators = {isMinus ? Operator::subtract : Operator::add};
    attach(result, unary(/*allowsFilters=*/false));
  } else {
    result = postfix(primary());
  }
  while (allowsFilters) {
    if (accept("|"))
      result = filter(std::move(result));
    else if (accept("is"))
      result = test(std::move(result));
    else
      break;
  }
  return result;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True"))
    return leaf(Value(true));
  if (accept("false") || accept("False"))
    return leaf(Value(false));
  if (accept("none") || accept("None"))
    return leaf(Value::none());
  if (peek().type == Token::Type::name)
    return variable();
  if (peek().type == Token::Type::number)
    return number();
  if (peek().type == Token::Type::string) {
    std::string text;
    for (; peek().type == Token::Type::string; advance())
      text += peek().text;
    return leaf(intern(text));
  }
  if (accept("["))
    return collection(Type::list, "]");
  if (accept("{"))
    return collection(Type::dict, "}");
  if (!accept("("))
    refuseNext("an expression");
  Expression inner = sees(")") ? Expression{Type::tuple, line_} : tuple();
  expect(")");
  return inner;
}

Expression ExpressionParser::number() {
  std::string digits = expect(Token::Type::number, "a number").text;
  std::erase(digits, '_');
  const auto parse = [&](auto number) {
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc())
      refuse("the number {:.40} is beyond 64 bits", digits);
    return leaf(Value(number));
  };
  return digits.find_first_of(".eE") == std::string::npos ? parse(int64_t{0}) : parse(0.0);
}

Expression ExpressionParser::collection(Type type, std::string_view close) {
  Expression all = {type, line_};
  while (!sees(close)) {
    attach(all, expression());
    if (type == Type::dict) {
      expect(":");
      attach(all, expression());
    }
    if (!accept(","))
      break;
  }
  expect(close);
  return all;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (accept("[")) {
      object = subscript(std::move(object));
    } else if (sees("(")) {
      if (object.type == Type::attribute)
        object.type = Type::method;
      else
        object = node(Type::call, std::move(object));
      arguments(object);
    } else if (!accept(".")) {
      return object;
    } else if (peek().type == Token::Type::number) {
      object = node(Type::subscript, std::move(object));
      attach(object, number());
    } else {
      object = node(Type::attribute, std::move(object));
      object.value = intern(expect(Token::Type::name, "a name").text);
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return sees(":") || sees("]") ? leaf(Value::none()) : expression(); };
  Expression result = node(Type::subscript, std::move(object));
  attach(result, sees("]") ? expression() : bound());
  if (accept(":")) {
    result.type = Type::slice;
    attach(result, bound());
    attach(result, accept(":") ? bound() : leaf(Value::none()));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = node(Type::filter, std::move(subject));
  result.value = intern(expect(Token::Type::name, "a filter").text);
  result.function = filterNamed(result.value.view());
  if (sees("("))
    arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const bool isNegated = accept("not");
  Expression result = node(Type::test, std::move(subject));
  result.value = intern(expect(Token::Type::name, "a test").text);
  result.function = testNamed(result.value.view());
  const Token::Type next = peek().type;
  const bool isWord = next == Token::Type::name && !sees("else") && !sees("or") && !sees("and");
  if (sees("("))
    arguments(result);
  else if (isWord || next == Token::Type::string || next == Token::Type::number || sees("[") ||
           sees("{"))
    attach(result, postfix(primary()));
  return isNegated ? node(Type::logicalNot, std::move(result)) : std::move(result);
}

void ExpressionParser::arguments(Expression& call) {
  expect("(");
  while (!sees(")")) {
    if (sees("*"))
      refuse("unpacking arguments with * is not supported");
    if (accept("**")) {
      attach(call, node(Type::keywords, expression()));
    } else if (sees("=", 1)) {
      Value name = intern(expect(Token::Type::name, "a name").text);
      expect("=");
      attach(call, node(Type::keyword, expression()));
      call.operands.back().value = std::move(name);
    } else {
      attach(call, expression());
    }
    if (!accept(","))
      break;
  }
  expect(")");
}

} // namespace ingot::jinja
