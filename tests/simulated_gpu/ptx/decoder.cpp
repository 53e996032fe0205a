#include "tests/simulated_gpu/ptx/decoder.h"

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

#include <algorithm>

namespace ingot::sim {

namespace {

using Kind = syntax::Operand::Kind;

void faultAsUnknown(Warp& warp, const Instruction&, Mask lanes) {
  warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, firstLane(lanes), "unknown instruction");
}

const Opcode* findOpcode(std::string_view name, bool onFloats) {
  for (const std::span<const Opcode> family :
       {onFloats ? floatOpcodes() : integerOpcodes(), bitOpcodes(), moveOpcodes(),
        conversionOpcodes(), memoryOpcodes(), controlOpcodes(), collectiveOpcodes(),
        matrixOpcodes(), warpgroupOpcodes()})
    if (const auto found = std::ranges::find(family, name, &Opcode::name); found != family.end())
      return &*found;
  return nullptr;
}

/// Removes the first modifier that `parse` recognises, and returns what it makes of it.
template <class T>
std::optional<T> takeFirst(std::vector<std::string_view>& modifiers,
                           std::optional<T> (*parse)(std::string_view)) {
  for (auto modifier = modifiers.begin(); modifier != modifiers.end(); ++modifier) {
    if (const std::optional<T> value = parse(*modifier)) {
      modifiers.erase(modifier);
      return value;
    }
  }
  return std::nullopt;
}

} // namespace

void Decoder::decode(const syntax::Statement& statement) {
  statement_ = &statement;
  temporariesInUse_ = 0;
  if (!statement.label.empty()) {
    emitControl(Flow::label);
    return;
  }
  const size_t first = kernel_.code.size();
  try {
    decodeKnown();
  } catch (const Unknown&) {
    kernel_.code.resize(first);
    emit(faultAsUnknown);
  }
  if (kernel_.code.size() > first)
    kernel_.code.back().counted = true;
}

void Decoder::decodeKnown() {
  std::string_view name = statement_->opcode;
  modifiers_.clear();
  for (size_t dot = name.rfind('.'); dot != std::string_view::npos; dot = name.rfind('.')) {
    modifiers_.insert(modifiers_.begin(), name.substr(dot + 1));
    name = name.substr(0, dot);
  }
  const Opcode* opcode = findOpcode(name, std::ranges::any_of(modifiers_, [](auto modifier) {
                                      return isFloat(typeNamed(modifier).value_or(Type::pred));
                                    }));
  require(opcode != nullptr && (!statement_->guard || statement_->guard->kind == Kind::reg));
  opcode->decode(*this);
  require(modifiers_.empty());
}

bool Decoder::accept(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end())
    return false;
  modifiers_.erase(found);
  return true;
}

void Decoder::expect(std::string_view modifier) { require(accept(modifier)); }

Type Decoder::type() {
  const std::optional<Type> type = takeFirst(modifiers_, typeNamed);
  require(type.has_value());
  return *type;
}

Space Decoder::space() { return takeFirst(modifiers_, spaceNamed).value_or(Space::generic); }

const syntax::Operand& Decoder::operand(size_t index) const {
  require(index < operandCount());
  return statement_->operands[index];
}

std::span<const syntax::Operand> Decoder::elements(size_t index) const {
  const syntax::Operand& whole = operand(index);
  return whole.kind == Kind::list ? std::span(whole.elements) : std::span(&whole, 1);
}

uint64_t Decoder::number(size_t index) const {
  require(operand(index).kind == Kind::number);
  return operand(index).value;
}

uint32_t Decoder::label(size_t index) const {
  const auto found = labels_.find(operand(index).name);
  require(found != labels_.end());
  return found->second;
}

Register Decoder::source(const syntax::Operand& operand) {
  require(operand.kind != Kind::list);
  if (operand.kind == Kind::number)
    return constant(operand.value);
  if (operand.kind == Kind::reg && operand.negated)
    return compute(*this, [](bool a) { return !a; }, operand.reg);
  if (operand.kind == Kind::reg)
    return operand.reg;

  if (operand.name == "WARP_SZ")
    return constant(kWarpSize);
  if (const auto symbol = symbols_.find(operand.name); symbol != symbols_.end())
    return constant(symbol->second + operand.value);
  const std::string_view* special = std::ranges::find(kSpecialRegisters, operand.name);
  require(special != std::end(kSpecialRegisters));
  return kernel_.firstSpecial + (special - kSpecialRegisters);
}

Register Decoder::result(const syntax::Operand& operand) {
  if (operand.name == "_")
    return temporary();
  require(operand.kind == Kind::reg);
  return operand.reg;
}

Register Decoder::address(size_t index) {
  const syntax::Operand& base = operand(index);
  if (base.kind != Kind::reg || (base.wide() && base.value == 0))
    return source(base);
  const Register offset = constant(base.value);
  if (base.wide())
    return compute(*this, [](uint64_t a, uint64_t b) { return a + b; }, base.reg, offset);
  return compute(*this, [](uint32_t a, uint32_t b) { return uint64_t{a + b}; }, base.reg, offset);
}

Register Decoder::constant(uint64_t value) {
  const auto [entry, added] = constants_.try_emplace(value, kernel_.registers);
  if (added) {
    kernel_.constants.push_back({entry->second, value});
    kernel_.registers += 2;
  }
  return entry->second;
}

Register Decoder::temporary() {
  if (temporariesInUse_ == temporaries_.size()) {
    temporaries_.push_back(kernel_.registers);
    kernel_.registers += 2;
  }
  return temporaries_[temporariesInUse_++];
}

void Decoder::extend(const syntax::Operand& result, Type type) {
  if (result.wide() && sizeOf(type) < 8)
    assign(
        *this, result.reg + 1, [](int32_t low, bool sign) { return sign ? low >> 31 : 0; },
        result.reg, constant(isSigned(type)));
}

Instruction& Decoder::emit(Handler handler, std::span<const Register> operands) {
  Instruction instruction{.run = handler, .line = statement_->line};
  require(operands.size() <= instruction.operands.size());
  std::ranges::copy(operands, instruction.operands.begin());
  if (statement_->guard) {
    instruction.guard = statement_->guard->reg;
    instruction.guardNegated = statement_->guard->negated;
  }
  return kernel_.code.emplace_back(instruction);
}

void Decoder::emitOnOperands(Handler handler, size_t sources) {
  require(operandCount() == sources + 1);
  std::vector<Register> operands = {result(0)};
  for (size_t index = 1; index <= sources; ++index)
    operands.push_back(source(index));
  emit(handler, operands);
}

Instruction& Decoder::emitAccess(Handler handler, std::span<const Register> operands, Space space,
                                 uint32_t bytes) {
  require(std::has_single_bit(bytes) && bytes <= 16);
  if (space == Space::shared || space == Space::generic)
    kernel_.sharedGranule = std::min(kernel_.sharedGranule, bytes);
  Instruction& instruction = emit(handler, operands);
  instruction.space = space;
  instruction.bytes = bytes;
  return instruction;
}

Instruction& Decoder::emitCollective(Handler handler, std::span<const Register> operands,
                                     Register members) {
  Instruction& instruction = emit(handler, operands);
  instruction.flow = Flow::collective;
  instruction.members = members;
  return instruction;
}

Instruction& Decoder::emitControl(Flow flow) {
  require(flow != Flow::barrier || !statement_->guard);
  Instruction& instruction = emit(nullptr);
  instruction.flow = flow;
  return instruction;
}

} // namespace ingot::sim
