// A PTX module as it is written, with registers numbered. Its strings point into the text.
#pragma once

#include "tests/simulated_gpu/ptx/types.h"

#include <cstddef>
#include <unordered_set>
#include <vector>

namespace ingot::sim::syntax {

struct Operand {
  /// A list is `{a, b}` or `a|b`. An address, `[a+8]`, is its base with an offset.
  enum class Kind : uint8_t { reg, number, name, list };

  Kind kind = Kind::number;
  Register reg = 0;
  /// As the register was declared.
  Type type = Type::u64;
  bool negated = false;
  /// A number's bits, or else the offset.
  uint64_t value = 0;
  std::string_view name;
  std::vector<Operand> elements;

  bool wide() const { return kind == Kind::reg && sizeOf(type) == 8; }
};

/// An instruction, or else a label.
struct Statement {
  uint32_t line = 0;
  std::string_view label;
  std::optional<Operand> guard;
  /// With its modifiers: "ld.global.f32".
  std::string_view opcode;
  std::vector<Operand> operands;
};

struct Variable {
  std::string_view name;
  Space space = Space::global;
  uint32_t alignment = 1;
  /// 0 for dynamic shared memory.
  size_t bytes = 0;
  /// Its first bytes; in global memory the rest are zero.
  std::vector<std::byte> initial;
};

struct Entry {
  std::string_view name;
  /// Parameters first, in order.
  std::vector<Variable> variables;
  std::vector<Statement> statements;
  /// Every name that an operand mentions.
  std::unordered_set<std::string_view> mentioned;
  Register registers = 0;
  std::optional<Dim3> largestBlock;
  std::optional<Dim3> requiredBlock;
};

struct Module {
  /// PTX 9.0 is 90.
  int version = 0;
  /// sm_80 is 80.
  int target = 0;
  /// A target such as sm_90a, which no other GPU runs.
  bool exclusive = false;
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

/// Fails with CUDA_ERROR_INVALID_PTX. Functions other than kernels are left out, so a `call` is an
/// unknown instruction.
Module parse(std::string_view text);

} // namespace ingot::sim::syntax
