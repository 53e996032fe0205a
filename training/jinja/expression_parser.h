#pragma once

#include "training/jinja/lexer.h"
#include "training/jinja/syntax.h"

namespace ingot::jinja {

/// A cursor in the tokens, and Jinja's grammar of expressions.
class ExpressionParser {
public:
  /// `line` follows the cursor, for messages.
  ExpressionParser(std::vector<Token> tokens, Syntax& syntax, int& line)
      : tokens_(std::move(tokens)), syntax_(syntax), line_(line) {}

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  /// Whether a name or a symbol with this spelling comes next.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Type type, std::string_view what);

  /// A string that lives as long as the syntax.
  Value intern(std::string_view text);
  Expression variable();
  Expression expression();
  /// One expression, or several with commas as a tuple. In a loop, `if` starts its condition.
  Expression tuple(bool allowsConditional = true);
  /// `name(arguments)`, as a filter of `subject`.
  Expression filter(Expression subject);

  /// Counts a level of nesting for as long as it lives.
  class Level {
  public:
    explicit Level(ExpressionParser& parser);
    ~Level() { --depth_; }

  private:
    int& depth_;
  };

private:
  using Type = Expression::Type;
  struct Spelling {
    std::string_view symbol;
    Operator op;
  };

  [[noreturn]] void refuseNext(std::string_view wanted) const;
  void advance();
  Expression leaf(Value value) const { return {.line = line_, .value = std::move(value)}; }
  Expression node(Type type, Expression first) const;
  static void attach(Expression& parent, Expression operand);

  Expression logical(Type type);
  Expression negation();
  Expression comparison();
  std::optional<Operator> acceptOperator(std::span<const Spelling> spellings);
  Expression arithmetic(size_t level);
  Expression unary(bool allowsFilters);
  Expression primary();
  Expression number();
  Expression collection(Type type, std::string_view close);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression test(Expression subject);
  void arguments(Expression& call);

  std::vector<Token> tokens_;
  Syntax& syntax_;
  int& line_;
  size_t next_ = 0;
  int depth_ = 0;
};

} // namespace ingot::jinja
