#include "frontend/library/arguments.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functions.h>
#include <ingot/regions.h>

#include <algorithm>
#include <cmath>

namespace ingot {

namespace {

/// x^exponent for a whole exponent of at least 1, by repeated squaring.
Tensor wholePower(const Tensor& x, double exponent) {
  if (exponent == 1)
    return x;
  const Tensor even = square(wholePower(x, std::floor(exponent / 2)));
  return std::fmod(exponent, 2) == 0 ? even : even * x;
}

/// exp(exponent log x). The exponential's argument reaches 88, where one rounding costs the result
/// about 88 ulps, so the rounding errors of the logarithm and of the product are added back.
Tensor fractionalPower(const Tensor& base, double exponent) {
  // As in C, -infinity is the one negative base that has such a power.
  const Tensor x = where(base == -INFINITY, INFINITY, base);
  const double high = static_cast<float>(exponent);
  const Tensor logarithm = log(x);
  const Tensor product = logarithm * high;
  // The root keeps the check of the logarithm away from the ends of the range.
  const Tensor inverseRoot = exp(-0.5 * logarithm);
  const Tensor lostInLog = fma(x * inverseRoot, inverseRoot, -1);
  const Tensor lost =
      fma(logarithm, high, -product) + (lostInLog * high + logarithm * (exponent - high));
  return exp(product) * where(abs(lost) < 1, 1 + lost, 1);
}

Tensor power(const Tensor& x, double exponent) {
  if (exponent == 0)
    return fullLike(x, 1);
  if (exponent == 0.5)
    return sqrt(x);
  if (exponent == -0.5)
    return rsqrt(x);
  // The errors of both quick ways grow with the exponent.
  constexpr double kLargestQuick = 8;
  if (std::abs(exponent) > kLargestQuick) {
    const double high = static_cast<float>(exponent);
    const Tensor y = pow(Operand(x), Operand(high));
    const Tensor rest = log(x) * (exponent - high);
    return high == exponent ? y : y * where(abs(rest) < 1, 1 + rest, 1);
  }
  if (exponent != std::floor(exponent))
    return fractionalPower(x, exponent);
  return exponent > 0 ? wholePower(x, exponent) : wholePower(1 / x, -exponent);
}

/// A power with rules for its first `orders` derivatives. Through log(x), autodiff would give 0 / 0
/// at x = 0.
Tensor differentiablePower(const Tensor& x, double exponent, int orders) {
  if (exponent == 0 || exponent == 1 || orders == 0)
    return power(x, exponent);
  return withDerivative(power(x, exponent), {x}, [&](const Tensor& g) {
    return std::vector{g * (exponent * differentiablePower(x, exponent - 1, orders - 1))};
  });
}

} // namespace

Tensor& operator+=(Tensor& a, const Operand& b) { return a = Operand(a, b.here) + b; }
Tensor& operator-=(Tensor& a, const Operand& b) { return a = Operand(a, b.here) - b; }
Tensor& operator*=(Tensor& a, const Operand& b) { return a = Operand(a, b.here) * b; }
Tensor& operator/=(Tensor& a, const Operand& b) { return a = Operand(a, b.here) / b; }

Tensor mean(const Tensor& x, const Axes& axes, Here here) {
  const Call call("mean", here);
  call.needFloat(x);
  const Tensor total = sum(x, axes);
  const int64_t terms = elementCount(x.shape()) / elementCount(total.shape());
  return total / terms;
}

Tensor square(const Tensor& x, Here here) {
  const Call call("square", here);
  return x * x;
}

Tensor rsqrt(const Tensor& x, Here here) {
  const Call call("rsqrt", here);
  call.needFloat(x);
  return 1 / sqrt(x);
}

Tensor pow(const Tensor& x, double exponent, Here here) {
  const Call call("pow", here);
  call.needFloat(x);
  if (!std::isfinite(exponent))
    call.reject("a finite exponent", fmt::format("{}", exponent));
  // A fractional power has floor(exponent) finite derivatives at 0, and each rule costs a power.
  const bool whole = exponent == std::floor(exponent);
  return differentiablePower(x, exponent,
                             whole ? 1 : static_cast<int>(std::clamp(exponent + 1, 1.0, 5.0)));
}

Tensor clamp(const Tensor& x, double low, double high, Here here) {
  const Call call("clamp", here);
  if (!std::islessequal(low, high))
    call.reject("low <= high", fmt::format("{} and {}", low, high));
  // `maximum` would halve the gradient at a bound.
  return where(x < low, low, where(x > high, high, x));
}

} // namespace ingot
