#include "tests/simulated_gpu/ptx/syntax.h"

#include "tests/simulated_gpu/ptx/tokens.h"

#include <cctype>
#include <string>
#include <unordered_map>

namespace ingot::sim::syntax {

namespace {

std::optional<Space> acceptSpace(Tokens& tokens) {
  const std::optional<Space> space =
      tokens.peek().starts_with('.') ? spaceNamed(tokens.peek().substr(1)) : std::nullopt;
  if (space)
    tokens.take();
  return space;
}

Type takeType(Tokens& tokens) {
  const std::optional<Type> type =
      tokens.peek().starts_with('.') ? typeNamed(tokens.peek().substr(1)) : std::nullopt;
  if (!type)
    tokens.refuse("a type");
  tokens.take();
  return *type;
}

std::vector<std::byte> parseInitializer(Tokens& tokens, uint32_t elementBytes) {
  std::vector<std::byte> bytes;
  const bool braced = tokens.accept("{");
  do {
    const uint64_t value = tokens.takeNumber();
    for (uint32_t i = 0; i < elementBytes; ++i)
      bytes.push_back(static_cast<std::byte>(value >> (8 * i)));
  } while (tokens.accept(","));
  if (braced)
    tokens.expect("}");
  return bytes;
}

/// What follows the space in `.global .align 4 .b8 table[24] = {...}`.
Variable parseVariable(Tokens& tokens, Space space) {
  const uint64_t alignment = tokens.accept(".align") ? tokens.takeNumber() : 0;
  const uint32_t elementBytes = sizeOf(takeType(tokens));
  if (tokens.accept(".ptr")) { // describes what a parameter points to
    acceptSpace(tokens);
    if (tokens.accept(".align"))
      tokens.takeNumber();
  }
  Variable variable{.name = tokens.take(),
                    .space = space,
                    .alignment = alignment != 0 ? static_cast<uint32_t>(alignment) : elementBytes,
                    .bytes = elementBytes};
  while (tokens.accept("[")) {
    variable.bytes *= tokens.acceptNumber().value_or(0);
    tokens.expect("]");
  }
  if (tokens.accept("="))
    variable.initial = parseInitializer(tokens, elementBytes);
  if (variable.initial.size() > variable.bytes)
    tokens.refuse("fewer elements");
  return variable;
}

Dim3 parseDim3(Tokens& tokens) {
  Dim3 size{.x = static_cast<uint32_t>(tokens.takeNumber())};
  if (tokens.accept(","))
    size.y = tokens.takeNumber();
  if (tokens.accept(","))
    size.z = tokens.takeNumber();
  return size;
}

class EntryParser {
public:
  explicit EntryParser(Tokens& tokens) : tokens_(tokens) {}

  Entry parse() && {
    entry_.name = tokens_.take();
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      tokens_.expect(".param");
      entry_.variables.push_back(parseVariable(tokens_, Space::param));
      tokens_.accept(",");
    }
    while (!tokens_.accept("{"))
      parseTuning();
    parseScope();
    return std::move(entry_);
  }

private:
  struct Declared {
    Type type;
    /// Given at its first use: many are declared and never used.
    std::optional<Register> number;
  };

  void parseTuning() {
    if (tokens_.accept(".maxntid"))
      entry_.largestBlock = parseDim3(tokens_);
    else if (tokens_.accept(".reqntid"))
      entry_.requiredBlock = parseDim3(tokens_);
    else if (tokens_.accept(".minnctapersm") || tokens_.accept(".maxnreg"))
      tokens_.takeNumber();
    else
      tokens_.refuse("a kernel's body");
  }

  void parseScope() {
    scopes_.emplace_back();
    while (!tokens_.accept("}")) {
      if (tokens_.accept("{")) {
        parseScope();
      } else if (tokens_.accept(".reg")) {
        parseRegisters();
      } else if (tokens_.accept(".pragma") || tokens_.accept(".param")) {
        tokens_.skipPast(";");
      } else if (tokens_.peek() == ".loc") {
        tokens_.skipLine();
      } else if (const std::optional<Space> space = acceptSpace(tokens_)) {
        entry_.variables.push_back(parseVariable(tokens_, *space));
      } else if (!tokens_.accept(";")) {
        entry_.statements.push_back(parseStatement());
      }
    }
    scopes_.pop_back();
  }

  void parseRegisters() {
    const Declared declared{.type = takeType(tokens_)};
    do {
      const std::string name(tokens_.take());
      if (tokens_.accept("<")) {
        for (uint64_t i = tokens_.takeNumber(); i-- > 0;)
          scopes_.back()[name + std::to_string(i)] = declared;
        tokens_.expect(">");
      } else {
        scopes_.back()[name] = declared;
      }
    } while (tokens_.accept(","));
  }

  Statement parseStatement() {
    Statement statement{.line = tokens_.line()};
    if (tokens_.accept("@"))
      statement.guard = parseTerm();
    const std::string_view word = tokens_.take();
    if (tokens_.accept(":")) {
      statement.label = word;
    } else {
      statement.opcode = word;
      statement.operands = parseList(";").elements;
    }
    return statement;
  }

  Operand parseList(std::string_view close) {
    Operand list{.kind = Operand::Kind::list};
    while (!tokens_.accept(close)) {
      if (!list.elements.empty())
        tokens_.expect(",");
      list.elements.push_back(parseOperand());
    }
    return list;
  }

  Operand parseOperand() {
    if (tokens_.accept("{"))
      return parseList("}");
    if (tokens_.accept("("))
      return parseList(")");
    const bool bracketed = tokens_.accept("[");
    Operand operand = parseTerm();
    if (tokens_.accept("|"))
      return {.kind = Operand::Kind::list, .elements = {operand, parseTerm()}};
    while (tokens_.accept("+") || tokens_.peek() == "-")
      operand.value += tokens_.takeNumber();
    if (bracketed)
      tokens_.expect("]");
    return operand;
  }

  Operand parseTerm() {
    if (const std::optional<uint64_t> number = tokens_.acceptNumber())
      return {.value = *number};
    const bool negated = tokens_.accept("!");
    const std::string_view name = tokens_.take();
    Declared* declared = findRegister(std::string(name));
    if (!declared) {
      entry_.mentioned.insert(name);
      return {.kind = Operand::Kind::name, .name = name};
    }
    if (!declared->number) {
      declared->number = entry_.registers;
      entry_.registers += sizeOf(declared->type) == 8 ? 2 : 1;
    }
    return {Operand::Kind::reg, *declared->number, declared->type, negated};
  }

  Declared* findRegister(const std::string& name) {
    for (size_t depth = scopes_.size(); depth-- > 0;)
      if (const auto found = scopes_[depth].find(name); found != scopes_[depth].end())
        return &found->second;
    return nullptr;
  }

  Tokens& tokens_;
  Entry entry_;
  std::vector<std::unordered_map<std::string, Declared>> scopes_;
};

/// Skips a declaration up to its semicolon, or a definition up to the end of its body.
void skipDefinition(Tokens& tokens) {
  for (int depth = 0;;) {
    const std::string_view token = tokens.take();
    depth += (token == "{") - (token == "}");
    if (depth == 0 && (token == ";" || token == "}"))
      return;
  }
}

/// The number that the digits spell: 90 for "9.0" and for "sm_90a".
int digitsOf(std::string_view text) {
  int number = 0;
  for (const unsigned char c : text)
    if (std::isdigit(c))
      number = 10 * number + (c - '0');
  return number;
}

} // namespace

Module parse(std::string_view text) {
  Tokens tokens(text);
  Module module;
  tokens.expect(".version");
  module.version = digitsOf(tokens.take());
  tokens.expect(".target");
  module.target = digitsOf(tokens.peek());
  module.exclusive = tokens.peek().ends_with('a');
  tokens.skipPast(".address_size");
  tokens.expect("64");

  while (!tokens.peek().empty()) {
    if (tokens.accept(".entry"))
      module.entries.push_back(EntryParser(tokens).parse());
    else if (tokens.accept(".func") || tokens.accept(".section"))
      skipDefinition(tokens);
    else if (tokens.peek() == ".file")
      tokens.skipLine();
    else if (const std::optional<Space> space = acceptSpace(tokens))
      module.variables.push_back(parseVariable(tokens, *space));
    else if (!tokens.accept(".visible") && !tokens.accept(".extern") && !tokens.accept(".weak"))
      tokens.expect(";");
  }
  return module;
}

} // namespace ingot::sim::syntax
