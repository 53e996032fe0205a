// What an instruction's definition uses to read its statement and to emit its steps.
#pragma once

#include "tests/simulated_gpu/ptx/kernel.h"
#include "tests/simulated_gpu/ptx/syntax.h"

#include <span>
#include <unordered_map>

namespace ingot::sim {

/// The addresses of the variables that a kernel can name.
using Symbols = std::unordered_map<std::string_view, uint64_t>;

/// Thrown for a statement that the interpreter does not know.
struct Unknown {};

class Decoder {
public:
  /// A branch's `immediate` is left as the value that its label has in `labels`.
  Decoder(Kernel& kernel, const Symbols& symbols, const Symbols& labels)
      : kernel_(kernel), symbols_(symbols), labels_(labels) {}

  /// Appends the statement's steps to the kernel. If any part of it is unknown, down to a single
  /// modifier, they are one step that faults.
  void decode(const syntax::Statement& statement);

  // Each of these consumes the modifier that it finds.
  bool accept(std::string_view modifier);
  void expect(std::string_view modifier);
  Type type();
  Space space();
  /// The entry of `table` whose `name` is a modifier, or null.
  template <class Entry, size_t kSize> const Entry* acceptOneOf(const Entry (&table)[kSize]) {
    for (const Entry& entry : table)
      if (accept(entry.name))
        return &entry;
    return nullptr;
  }
  template <class Entry, size_t kSize> const Entry& oneOf(const Entry (&table)[kSize]) {
    const Entry* entry = acceptOneOf(table);
    require(entry != nullptr);
    return *entry;
  }

  static void require(bool known) {
    if (!known)
      throw Unknown();
  }

  size_t operandCount() const { return statement_->operands.size(); }
  const syntax::Operand& operand(size_t index) const;
  /// The members of a list, or else the operand alone.
  std::span<const syntax::Operand> elements(size_t index) const;
  uint64_t number(size_t index) const;
  uint32_t label(size_t index) const;

  Register source(const syntax::Operand& operand);
  Register source(size_t index) { return source(operand(index)); }
  Register result(const syntax::Operand& operand);
  Register result(size_t index) { return result(operand(index)); }
  /// A 64-bit register that holds the operand's base plus its offset.
  Register address(size_t index);
  Register constant(uint64_t value);
  /// 64 bits, until the end of the statement.
  Register temporary();

  /// Fills the high word of a result whose register is wider than its type, as `ld` and `cvt` do.
  void extend(const syntax::Operand& result, Type type);

  /// The reference holds until the next step is emitted.
  Instruction& emit(Handler handler, std::span<const Register> operands);
  Instruction& emit(Handler handler, std::initializer_list<Register> operands = {}) {
    return emit(handler, std::span(operands.begin(), operands.size()));
  }
  /// For a statement of one result and this many sources.
  void emitOnOperands(Handler handler, size_t sources);
  Instruction& emitAccess(Handler handler, std::span<const Register> operands, Space space,
                          uint32_t bytes);
  Instruction& emitCollective(Handler handler, std::span<const Register> operands,
                              Register members);
  Instruction& emitControl(Flow flow);

private:
  void decodeKnown();

  Kernel& kernel_;
  const Symbols& symbols_;
  const Symbols& labels_;
  std::unordered_map<uint64_t, Register> constants_;
  std::vector<Register> temporaries_;
  size_t temporariesInUse_ = 0;
  const syntax::Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
};

} // namespace ingot::sim
