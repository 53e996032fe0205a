#include "tests/simulated_gpu/ptx/instructions/float_modes.h"

#include "tests/simulated_gpu/ptx/lanewise.h"

#include <cfenv>

namespace ingot::sim {

namespace {

struct Rounding {
  std::string_view name;
  int mode;
};

constexpr Rounding kRoundings[] = {
    {"rn", FE_TONEAREST}, {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}};

constexpr auto kFlushSubnormal = [](uint32_t bits) {
  return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits;
};

/// As a step of its own, so that the compiler cannot move arithmetic across it.
void setRounding(Warp&, const Instruction& instruction, Mask) {
  std::fesetround(static_cast<int>(instruction.immediate));
}

} // namespace

FloatModes::FloatModes(Decoder& decoder)
    : decoder_(decoder), flush_(decoder.accept("ftz")), saturate_(decoder.accept("sat")) {
  const Rounding* rounding = decoder.acceptOneOf(kRoundings);
  rounding_ = rounding ? rounding->mode : FE_TONEAREST;
}

bool FloatModes::roundsToNearest() const { return rounding_ == FE_TONEAREST; }

Register FloatModes::source(size_t index, Type type) {
  const Register value = decoder_.source(index);
  return flush_ && type == Type::f32 ? compute(decoder_, kFlushSubnormal, value) : value;
}

void FloatModes::emit(Handler handler, std::span<const Register> operands) {
  if (!roundsToNearest())
    decoder_.emit(setRounding).immediate = rounding_;
  decoder_.emit(handler, operands);
  if (!roundsToNearest())
    decoder_.emit(setRounding).immediate = FE_TONEAREST;
}

void FloatModes::finish(Register result, Type type) {
  if (flush_ && type == Type::f32)
    assign(decoder_, result, kFlushSubnormal, result);
  if (saturate_) {
    Decoder::require(type == Type::f32);
    assign(decoder_, result, [](float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; }, result);
  }
}

} // namespace ingot::sim
