// `cvt`. Most conversions take two steps, through a 64-bit type that holds the source exactly, so
// there is one handler for each type rather than for each pair.

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/instructions/float_modes.h"
#include "tests/simulated_gpu/ptx/instructions/fp8.h"
#include "tests/simulated_gpu/ptx/instructions/half.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

#include <limits>

namespace ingot::sim {

namespace {

template <class Body> void forAnyInteger(Type type, Body body) {
  forType<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(type, body);
}

template <class Function> constexpr Handler handlerOf(Function) { return Lanewise<Function>::run; }

template <class From, class To> constexpr Handler castHandler() {
  return handlerOf([](From a) { return static_cast<To>(a); });
}

struct IntegerRounding {
  std::string_view name;
  Handler handler;
};

constexpr IntegerRounding kIntegerRoundings[] = {
    {"rni", handlerOf([](double a) { return std::nearbyint(a); })},
    {"rzi", handlerOf([](double a) { return std::trunc(a); })},
    {"rmi", handlerOf([](double a) { return std::floor(a); })},
    {"rpi", handlerOf([](double a) { return std::ceil(a); })}};

/// A NaN gives 0, except that to a 64-bit type, or from f64, it gives only the top bit.
template <class T> T saturate(double value, bool nanIsTopBit) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value))
    return nanIsTopBit ? static_cast<T>(uint64_t{1} << (8 * sizeof(T) - 1)) : 0;
  if (value >= static_cast<double>(Limits::max()))
    return Limits::max();
  return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<T>(value);
}

void fromInteger(Decoder& d, Type to, Type from) {
  const Register wide = d.temporary();
  forAnyInteger(from, [&]<class T>(T) { d.emit(castHandler<T, int64_t>(), {wide, d.source(1)}); });
  const Register operands[] = {d.result(0), wide};
  if (!isFloat(to)) {
    forAnyInteger(to, [&]<class T>(T) { d.emit(castHandler<T, T>(), operands); });
    return;
  }
  FloatModes modes(d);
  forType<float, double>(to, [&]<class T>(T) {
    modes.emit(from == Type::u64 ? castHandler<uint64_t, T>() : castHandler<int64_t, T>(),
               operands);
  });
  modes.finish(operands[0], to);
}

void fromFloat(Decoder& d, Type to, Type from) {
  FloatModes modes(d);
  const Register wide = d.temporary();
  forType<float, double>(
      from, [&]<class T>(T) { d.emit(castHandler<T, double>(), {wide, modes.source(1, from)}); });
  if (const IntegerRounding* rounding = d.acceptOneOf(kIntegerRoundings))
    d.emit(rounding->handler, {wide, wide});

  const Register operands[] = {d.result(0), wide};
  if (isFloat(to)) {
    forType<float, double>(to, [&]<class T>(T) { modes.emit(castHandler<double, T>(), operands); });
    modes.finish(operands[0], to);
    return;
  }
  const Register topBit = d.constant(from == Type::f64 || sizeOf(to) == 8);
  forAnyInteger(to, [&]<class T>(T) {
    assign(d, operands[0], [](double a, bool top) { return saturate<T>(a, top); }, wide, topBit);
  });
}

template <class Half> void convertHalf(Decoder& d, Type to, Type from) {
  if (to == Type::f32) {
    Decoder::require(sizeOf(from) == 2);
    define(d, [](uint16_t a) { return Half::widen(a); });
    return;
  }
  Decoder::require(from == Type::f32 && d.accept("rn"));
  if (sizeOf(to) == 2)
    define(d, [](float a) { return Half::narrow(a); });
  else
    define(d, [](float high, float low) {
      return (uint32_t{Half::narrow(high)} << 16) | Half::narrow(low);
    });
}

/// Either way between a pair of fp8 numbers, whose type `d` has consumed, and wider ones.
template <class Format> void convertFp8(Decoder& d) {
  d.expect("rn");
  const bool narrows = d.accept("satfinite");
  Decoder::require(d.type() == (narrows ? Type::f32 : Type::f16x2));
  if (!narrows)
    define(d, [](uint16_t pair) {
      return (uint32_t{F16::narrow(Format::widen(pair >> 8))} << 16) |
             F16::narrow(Format::widen(pair & 0xff));
    });
  else
    define(d, [](float high, float low) {
      return static_cast<uint16_t>((Format::narrow(high) << 8) | Format::narrow(low));
    });
}

void cvt(Decoder& d) {
  if (d.accept("e4m3x2")) {
    convertFp8<E4m3>(d);
    return;
  }
  if (d.accept("e5m2x2")) {
    convertFp8<E5m2>(d);
    return;
  }
  const Type to = d.type();
  const Type from = d.type();
  if (to == Type::f16 || to == Type::f16x2 || from == Type::f16)
    convertHalf<F16>(d, to, from);
  else if (to == Type::bf16 || to == Type::bf16x2 || from == Type::bf16)
    convertHalf<Bf16>(d, to, from);
  else if (isFloat(from))
    fromFloat(d, to, from);
  else
    fromInteger(d, to, from);
  d.extend(d.operand(0), to);
}

constexpr Opcode kOpcodes[] = {{"cvt", cvt}};

} // namespace

std::span<const Opcode> conversionOpcodes() { return kOpcodes; }

} // namespace ingot::sim
