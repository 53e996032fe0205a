// Integer arithmetic. It wraps, so it is done in unsigned types wherever the sign does not matter.

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

namespace ingot::sim {

namespace {

template <class T> T negate(T value) { return static_cast<T>(-static_cast<uint64_t>(value)); }

/// Holds the product of two values of type T.
template <class T>
using Product =
    std::conditional_t<std::is_signed_v<T>, std::conditional_t<sizeof(T) == 8, __int128_t, int64_t>,
                       std::conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>>;

/// `mul` is `mad` with an addend of zero.
void multiplyAdd(Decoder& d, Register addend) {
  const Type type = d.type();
  const auto emit = [&](auto function) {
    assign(d, d.result(0), function, d.source(1), d.source(2), addend);
  };
  if (d.accept("lo")) {
    forWord(type, [&]<class T>(T) { emit([](T a, T b, T c) { return a * b + c; }); });
  } else if (d.accept("hi")) {
    forInteger(type, [&]<class T>(T) {
      using Unsigned = std::make_unsigned_t<T>;
      emit([](T a, T b, Unsigned c) -> Unsigned {
        return static_cast<Unsigned>((Product<T>{a} * b) >> (8 * sizeof(T))) + c;
      });
    });
  } else {
    d.expect("wide");
    forType<uint16_t, int16_t, uint32_t, int32_t>(type, [&]<class T>(T) {
      using Wide = std::conditional_t<sizeof(T) == 2, uint32_t, uint64_t>;
      emit([](T a, T b, Wide c) { return static_cast<Wide>(Product<T>{a} * b) + c; });
    });
  }
}

// Division by zero does not trap on a GPU; its result is unspecified.
template <class T> T quotient(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1))
    return negate(a);
  return static_cast<T>(b == 0 ? -1 : a / b);
}

template <class T> T modulus(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1))
    return 0;
  return static_cast<T>(b == 0 ? -1 : a % b);
}

void add(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return a + b; }); });
}

void sub(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return a - b; }); });
}

void mul(Decoder& d) { multiplyAdd(d, d.constant(0)); }

void mad(Decoder& d) { multiplyAdd(d, d.source(3)); }

void div(Decoder& d) {
  forInteger(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return quotient(a, b); }); });
}

void rem(Decoder& d) {
  forInteger(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return modulus(a, b); }); });
}

void neg(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) { define(d, [](T a) { return -a; }); });
}

void abs(Decoder& d) {
  forType<int16_t, int32_t, int64_t>(
      d.type(), [&]<class T>(T) { define(d, [](T a) { return a < 0 ? negate(a) : a; }); });
}

void min(Decoder& d) {
  forInteger(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return std::min(a, b); }); });
}

void max(Decoder& d) {
  forInteger(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return std::max(a, b); }); });
}

constexpr Opcode kOpcodes[] = {{"add", add}, {"sub", sub}, {"mul", mul}, {"mad", mad},
                               {"div", div}, {"rem", rem}, {"neg", neg}, {"abs", abs},
                               {"min", min}, {"max", max}};

} // namespace

std::span<const Opcode> integerOpcodes() { return kOpcodes; }

} // namespace ingot::sim
