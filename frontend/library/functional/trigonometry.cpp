// Trigonometric and hyperbolic functions and their inverses, in forms that do not cancel.
#include "frontend/library/slope.h"

#include <ingot/functional/elementwise.h>

#include <numbers>

namespace ingot {

namespace {

/// From here on, 1 is lost beside a square.
constexpr double kLarge = 0x1p13;
/// From here on, exp(-x) is lost beside exp(x).
constexpr double kOneSided = 16;

/// `y` where x is not negative, and else -y. Unlike `abs`, it has a gradient at 0.
Tensor odd(const Tensor& x, const Tensor& y) { return where(x < 0, -y, y); }

/// exp(x) / 2, which is finite a little further than exp(x).
Tensor halfExp(const Tensor& x) {
  const Tensor root = exp(0.5 * x);
  return 0.5 * root * root;
}

Tensor hyperbolicSine(const Tensor& x) {
  const Tensor size = odd(x, x);
  const Tensor e = expm1(size);
  return odd(x, where(size > kOneSided, halfExp(size), 0.5 * (e + e / (e + 1))));
}

Tensor hyperbolicCosine(const Tensor& x) {
  const Tensor size = odd(x, x);
  const Tensor e = exp(size);
  return where(size > kOneSided, halfExp(size), fma(0.5, e, 0.5 / e));
}

} // namespace

Tensor tan(const Tensor& x, Here here) {
  const Call call("tan", here);
  call.needFloat(x);
  const Tensor y = sin(x) / cos(x);
  return withSlope(y, x, fma(y, y, 1));
}

Tensor asin(const Tensor& x, Here here) {
  const Call call("asin", here);
  call.needFloat(x);
  const Tensor cosine = sqrt(fma(-x, x, 1));
  return withSlope(atan(x / cosine), x, 1 / cosine);
}

Tensor acos(const Tensor& x, Here here) {
  const Call call("acos", here);
  call.needFloat(x);
  return withSlope(2 * atan(sqrt((1 - x) / (1 + x))), x, -1 / sqrt(fma(-x, x, 1)));
}

Tensor hypot(const Operand& a, const Operand& b) {
  const Call call("hypot", a.here);
  const auto [x, y] = call.floatPair(a, b);
  const Tensor greater = maximum(abs(x), abs(y));
  const Tensor ratio = minimum(abs(x), abs(y)) / where(greater == 0, 1, greater);
  const Tensor length = where(isInf(x) | isInf(y), kInfinity, greater * sqrt(fma(ratio, ratio, 1)));
  const Tensor divisor = where(length == 0, 1, length);
  return withSlopes(length, x, x / divisor, y, y / divisor);
}

Tensor atan2(const Operand& y, const Operand& x) {
  const Call call("atan2", y.here);
  const auto [up, across] = call.floatPair(y, x);
  // Two zeros and two infinities have no quotient.
  const Tensor acute = atan(where(abs(up) == abs(across), where(up == 0, 0, 1), abs(up / across)));
  const Tensor angle = where(copySign(1, across) < 0, std::numbers::pi - acute, acute);
  const Tensor length = hypot(up, across);
  const Tensor radius = where(length == 0, 1, length);
  return withSlopes(copySign(angle, up), up, across / radius / radius, across,
                    -up / radius / radius);
}

Tensor sinh(const Tensor& x, Here here) {
  const Call call("sinh", here);
  call.needFloat(x);
  return withSlope(hyperbolicSine(x), x, hyperbolicCosine(x));
}

Tensor cosh(const Tensor& x, Here here) {
  const Call call("cosh", here);
  call.needFloat(x);
  return withSlope(hyperbolicCosine(x), x, hyperbolicSine(x));
}

Tensor asinh(const Tensor& x, Here here) {
  const Call call("asinh", here);
  call.needFloat(x);
  const Tensor size = abs(x);
  const Tensor root = hypot(x, 1);
  const Tensor y =
      where(size > kLarge, log(size) + std::numbers::ln2, log1p(size + square(x) / (1 + root)));
  return withSlope(odd(x, y), x, 1 / root);
}

Tensor acosh(const Tensor& x, Here here) {
  const Call call("acosh", here);
  call.needFloat(x);
  const Tensor root = sqrt(x - 1) * sqrt(x + 1);
  return withSlope(where(x > kLarge, log(x) + std::numbers::ln2, log1p(x - 1 + root)), x, 1 / root);
}

Tensor atanh(const Tensor& x, Here here) {
  const Call call("atanh", here);
  call.needFloat(x);
  const Tensor size = abs(x);
  return withSlope(odd(x, 0.5 * log1p(2 * size / (1 - size))), x, 1 / fma(-x, x, 1));
}

} // namespace ingot
