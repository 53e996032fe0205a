// The elementwise functions that are constant or linear between their steps.
#include "frontend/library/slope.h"

#include <ingot/functional/elementwise.h>

namespace ingot {

Tensor isNan(const Tensor& x, Here here) {
  const Call call("isNan", here);
  return x != x; // NOLINT(misc-redundant-expression)
}

Tensor isInf(const Tensor& x, Here here) {
  const Call call("isInf", here);
  return abs(cast(x, f32)) == kInfinity;
}

Tensor isFinite(const Tensor& x, Here here) {
  const Call call("isFinite", here);
  return abs(cast(x, f32)) < kInfinity;
}

Tensor sign(const Tensor& x, Here here) {
  const Call call("sign", here);
  call.needNumbers(x);
  return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype());
}

Tensor ceil(const Tensor& x, Here here) {
  const Call call("ceil", here);
  call.needNumbers(x);
  return x.dtype() == i32 ? x : -floor(-x);
}

Tensor trunc(const Tensor& x, Here here) {
  const Call call("trunc", here);
  call.needNumbers(x);
  return x.dtype() == i32 ? x : where(x < 0, ceil(x), floor(x));
}

Tensor round(const Tensor& x, Here here) {
  const Call call("round", here);
  call.needNumbers(x);
  if (x.dtype() == i32)
    return x;
  // From here on every f32 is whole, so the sum itself rounds.
  constexpr double kWhole = 0x1p23;
  const Tensor size = (abs(x) + kWhole) - kWhole;
  return stopGradient(where(abs(x) < kWhole, where(x < 0, -size, size), x));
}

Tensor copySign(const Operand& magnitude, const Operand& sign) {
  const Call call("copySign", magnitude.here);
  const auto [size, model] = call.floatPair(magnitude, sign);
  // The quotient tells -0 from 0.
  return where((model < 0) | (1 / model < 0), -abs(size), abs(size));
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  const Call call("clamp", low.here);
  call.needNumbers(x);
  return minimum(maximum(x, low), high);
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  const Call call("lerp", start.here);
  const auto [from, share] =
      call.floatPair(start, weight.isNumber && start.isNumber ? end : weight);
  const Tensor fraction = weight.isNumber ? fullLike(share, weight.number) : share;
  const Tensor gap = end - from;
  return where(abs(fraction) < 0.5, fma(fraction, gap, from), fma(fraction - 1, gap, end));
}

Tensor nanToNum(const Tensor& x, double nan, Here here) {
  const Call call("nanToNum", here);
  call.needFloat(x);
  constexpr double kLargest = std::numeric_limits<float>::max();
  return where(isNan(x), nan, clamp(x, -kLargest, kLargest));
}

} // namespace ingot
