// A parsed template.
#pragma once

#include "training/jinja/builtins.h"
#include "training/jinja/operators.h"

#include <map>

namespace ingot::jinja {

/// Parsing, rendering and destroying a template recurse.
inline constexpr int kMaxNesting = 200;

struct Expression {
  /// Each with its `operands`.
  enum class Type : uint8_t {
    constant,
    variable,
    /// The items.
    list,
    tuple,
    /// Keys and values in turn.
    dict,
    /// The object; `value` is the attribute's name.
    attribute,
    /// The object and the key.
    subscript,
    /// The object, start, stop and step.
    slice,
    /// What is called, or is the subject, and then the arguments. `value` is the name.
    call,
    method,
    filter,
    test,
    /// An argument `value=operand`, or `**operand`.
    keyword,
    keywords,
    logicalNot,
    logicalAnd,
    logicalOr,
    /// One of `operators` between each two operands.
    arithmetic,
    comparison,
    /// The value, the condition, and perhaps the alternative.
    conditional,
    /// The text of the enclosing {% set %} or {% filter %} block.
    captured,
  };

  Type type = Type::constant;
  int line = 0;
  Value value = {};
  std::vector<Expression> operands = {};
  std::vector<Operator> operators = {};
  /// A variable's place in `Syntax::variables`.
  int variable = 0;
  Function function = nullptr;
  int depth = 1;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  /// Each with its `expressions` and its `blocks`.
  enum class Type : uint8_t {
    /// The value. With a block, that is captured first.
    output,
    /// The value and the target. With a block, that is captured first.
    assignment,
    /// A condition for each block but that of `else`.
    branch,
    /// The items, the target and perhaps a condition; the body and that of `else`.
    loop,
    breakLoop,
    continueLoop,
    generation,
  };

  Type type;
  int line;
  std::vector<Expression> expressions = {};
  std::vector<Block> blocks = {};
};

struct Macro {
  std::string_view name;
  std::vector<std::string_view> parameterNames;
  std::vector<int> parameters;
  /// Those of the last parameters.
  std::vector<Expression> defaults;
  Block body;
};

struct Syntax {
  Block body;
  std::vector<Macro> macros;
  /// The number of each name. `loop` is 0.
  std::map<std::string, int, std::less<>> variables = {{"loop", 0}};
  /// Owns the strings that the expressions borrow.
  Items strings;
  bool marksGeneration = false;
};

/// Throws an InputError that starts with the line.
Syntax parse(std::string_view source);

} // namespace ingot::jinja
