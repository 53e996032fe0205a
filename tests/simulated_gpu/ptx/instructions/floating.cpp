// Arithmetic on f32 and f64. The .approx instructions use the host's libm, which is more accurate
// than a GPU: results stay within the ISA's bounds, but are not the hardware's bits.

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/instructions/float_modes.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

#include <cmath>

namespace ingot::sim {

namespace {

void emitFloat(Decoder& d, Type type, Handler handler, size_t sources) {
  Decoder::require(d.operandCount() == sources + 1);
  FloatModes modes(d);
  std::vector<Register> operands = {d.result(0)};
  for (size_t index = 1; index <= sources; ++index)
    operands.push_back(modes.source(index, type));
  modes.emit(handler, operands);
  modes.finish(operands[0], type);
}

/// `kFunction` is generic in the type of its one, two or three operands.
template <auto kFunction> void arithmetic(Decoder& d) {
  const Type type = d.type();
  const auto emit = [&]<class Function>(Function) {
    emitFloat(d, type, Lanewise<Function>::run, Lanewise<Function>::kSources);
  };
  forType<float, double>(type, [&]<class T>(T) {
    if constexpr (std::is_invocable_v<decltype(kFunction), T>)
      emit([](T a) -> T { return kFunction(a); });
    else if constexpr (std::is_invocable_v<decltype(kFunction), T, T>)
      emit([](T a, T b) -> T { return kFunction(a, b); });
    else
      emit([](T a, T b, T c) -> T { return kFunction(a, b, c); });
  });
}

template <auto kFunction> void approximation(Decoder& d) {
  d.accept("approx");
  arithmetic<kFunction>(d);
}

void divide(Decoder& d) {
  // The approximation takes the reciprocal of a huge divisor to be zero.
  if (d.accept("approx")) {
    arithmetic<[](auto a, auto b) { return std::abs(b) > 0x1p126F ? a * (0 / b) : a / b; }>(d);
  } else {
    d.accept("full");
    arithmetic<[](auto a, auto b) { return a / b; }>(d);
  }
}

/// -0 is less than +0. A NaN gives way to the other operand.
template <bool kMaximum, class T> T extreme(T a, T b) {
  const bool less = a < b || (a == b && std::signbit(a));
  return std::isnan(b) || (!std::isnan(a) && less != kMaximum) ? a : b;
}

template <bool kMaximum> void minOrMax(Decoder& d) {
  if (d.accept("NaN"))
    arithmetic<[](auto a, auto b) {
      return std::isunordered(a, b) ? a + b : extreme<kMaximum>(a, b);
    }>(d);
  else
    arithmetic<[](auto a, auto b) { return extreme<kMaximum>(a, b); }>(d);
}

constexpr auto kFusedMultiplyAdd = [](auto a, auto b, auto c) { return std::fma(a, b, c); };

constexpr Opcode kOpcodes[] = {
    {"add", arithmetic<[](auto a, auto b) { return a + b; }>},
    {"sub", arithmetic<[](auto a, auto b) { return a - b; }>},
    {"mul", arithmetic<[](auto a, auto b) { return a * b; }>},
    {"fma", arithmetic<kFusedMultiplyAdd>},
    {"mad", arithmetic<kFusedMultiplyAdd>},
    {"div", divide},
    {"neg", arithmetic<[](auto a) { return -a; }>},
    {"abs", arithmetic<[](auto a) { return std::abs(a); }>},
    {"copysign", arithmetic<[](auto sign, auto a) { return std::copysign(a, sign); }>},
    {"min", minOrMax<false>},
    {"max", minOrMax<true>},
    {"rcp", approximation<[](auto a) { return 1 / a; }>},
    {"sqrt", approximation<[](auto a) { return std::sqrt(a); }>},
    {"rsqrt", approximation<[](auto a) { return 1 / std::sqrt(double{a}); }>},
    {"ex2", approximation<[](auto a) { return std::exp2(a); }>},
    {"lg2", approximation<[](auto a) { return std::log2(a); }>},
    {"sin", approximation<[](auto a) { return std::sin(a); }>},
    {"cos", approximation<[](auto a) { return std::cos(a); }>},
    {"tanh", approximation<[](auto a) { return std::tanh(a); }>}};

} // namespace

std::span<const Opcode> floatOpcodes() { return kOpcodes; }

} // namespace ingot::sim
