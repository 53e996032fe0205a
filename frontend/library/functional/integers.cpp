#include "frontend/library/slope.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functional/integers.h>

namespace ingot {

namespace {

std::pair<Tensor, Tensor> numbers(const Call& call, const Operand& a, const Operand& b) {
  auto both = call.pair(a, b);
  call.needNumbers(both.first);
  return both;
}

std::pair<Tensor, Tensor> integers(const Call& call, const Operand& a, const Operand& b) {
  auto both = call.pair(a, b);
  if (both.first.dtype() != i32)
    call.reject("i32 tensors", describe(both.first));
  return both;
}

Tensor truncatedRemainder(const Tensor& a, const Tensor& b) {
  if (a.dtype() == i32)
    return a - quotient(a, b) * b;
  // Beside a tiny divisor, what a round leaves could be subnormal, and be lost.
  const Tensor isTiny = abs(b) < 0x1p-100;
  const Tensor unit = abs(b) * where(isTiny, 0x1p24, 1);
  Tensor rest = abs(a) * where(isTiny, 0x1p24, 1);
  // Each round is exact, and takes at least 23 bits off a quotient of at most 128.
  for (int round = 0; round < 6; ++round)
    rest = fma(-floor(rest / unit), unit, rest);
  const Tensor size = where(rest < 0, rest + unit, rest) * where(isTiny, 0x1p-24, 1);
  const Tensor y = where(abs(a) < abs(b), a, where(a < 0, -size, size));
  return withSlopes(y, a, fullLike(a, 1), b, -trunc(a / b));
}

/// Whether rounding down and rounding toward zero differ, given what the latter leaves.
Tensor roundsFurther(const Tensor& rest, const Tensor& b) {
  return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0));
}

/// 2^count for a count in [0, 32), where the greatest wraps.
Tensor powerOfTwo(const Tensor& count) {
  Tensor power = fullLike(count, 1);
  for (int bit = 1; bit < 32; bit *= 2)
    power = where((count & bit) != 0, power * (1 << bit), power);
  return power;
}

} // namespace

Tensor fmod(const Operand& a, const Operand& b) {
  const Call call("fmod", a.here);
  const auto [x, y] = numbers(call, a, b);
  return truncatedRemainder(x, y);
}

Tensor remainder(const Operand& a, const Operand& b) {
  const Call call("remainder", a.here);
  const auto [x, y] = numbers(call, a, b);
  const Tensor rest = truncatedRemainder(x, y);
  return where(roundsFurther(rest, y), rest + y, rest);
}

Tensor floorDivide(const Operand& a, const Operand& b) {
  const Call call("floorDivide", a.here);
  const auto [x, y] = numbers(call, a, b);
  const Tensor rest = truncatedRemainder(x, y);
  const Tensor further = cast(roundsFurther(rest, y), x.dtype());
  if (x.dtype() == i32)
    return quotient(x, y) - further;
  // x / y itself may round up to a whole number.
  return stopGradient(where(isInf(x / y) & isFinite(x), x / y, round((x - rest) / y) - further));
}

Tensor operator^(const Operand& a, const Operand& b) {
  const Call call("^", a.here);
  const auto [x, y] = call.pair(a, b);
  if (x.dtype() == f32)
    call.reject("i32 or boolean tensors", describe(x));
  return x.dtype() == boolean ? x != y : (x | y) - (x & y);
}

Tensor operator~(const Operand& x) {
  const Call call("~", x.here);
  if (x.tensor.dtype() == f32)
    call.reject("an i32 or boolean tensor", describe(x.tensor));
  return x.tensor.dtype() == boolean ? !x : -1 - x;
}

Tensor shiftLeft(const Operand& x, const Operand& count) {
  const Call call("shiftLeft", x.here);
  const auto [bits, n] = integers(call, x, count);
  return bits * where((n >= 0) & (n < 32), powerOfTwo(n), 0);
}

Tensor shiftRight(const Operand& x, const Operand& count) {
  const Call call("shiftRight", x.here);
  const auto [bits, n] = integers(call, x, count);
  // A negative number shifts as its complement does, and a divisor of 0 gives 0.
  const Tensor divisor = where((n >= 0) & (n < 31), powerOfTwo(n), 0);
  const Tensor shifted = quotient(where(bits < 0, ~bits, bits), divisor);
  return where(bits < 0, ~shifted, shifted);
}

} // namespace ingot
