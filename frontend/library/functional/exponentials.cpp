// Exponentials, logarithms and powers, out of `exp` and `log`.
#include "frontend/library/slope.h"

#include <ingot/functional/elementwise.h>

#include <cmath>
#include <numbers>

namespace ingot {

namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// The sum of coefficient(i) x^i for i below `terms`, which are at least two.
Tensor polynomial(const Tensor& x, int terms, double (*coefficient)(int)) {
  Tensor sum = fma(x, coefficient(terms - 1), coefficient(terms - 2));
  for (int i = terms - 3; i >= 0; --i)
    sum = fma(sum, x, coefficient(i));
  return sum;
}

/// x base^n for a whole n, by multiplications alone. |n| counts as at most the sum of `steps`.
Tensor scaled(Tensor x, double base, const Tensor& n, std::initializer_list<int> steps) {
  Tensor rest = abs(n);
  for (const int step : steps) {
    const Tensor takes = rest >= step;
    x *= where(takes, where(n < 0, std::pow(base, -step), std::pow(base, step)), 1);
    rest = where(takes, rest - step, rest);
  }
  return x;
}

/// Exact, unless it overflows or underflows.
Tensor timesPowerOfTwo(const Tensor& x, const Tensor& n) {
  return scaled(x, 2, n, {64, 64, 32, 16, 8, 4, 2, 1});
}

/// The n that brings x / 2^n within about a factor sqrt 2 of 1.
Tensor binadeOf(const Tensor& x) { return floor(fma(log(x), log2e, 0.5)); }

/// 2^(high + low), for a small `low`.
Tensor powerOfTwo(const Tensor& high, const Operand& low) {
  const Tensor bounded = clamp(high, -160, 160);
  const Tensor n = floor(bounded + 0.5);
  return timesPowerOfTwo(exp((bounded - n + low) * ln2), n);
}

/// A number as the sum of two f32.
struct Wide {
  Tensor high;
  Tensor low;
};

/// For a finite x above 0: n + 2 atanh(s) / ln 2, with x = 2^n m and s = (m - 1) / (m + 1).
Wide wideLog2(const Tensor& x) {
  const Tensor n = binadeOf(x);
  const Tensor below = timesPowerOfTwo(x, -n) - 1;
  const Tensor inverse = 1 / (below + 2);
  const Tensor s = below * inverse;
  const Tensor lostInS = fma(-s, below, below - 2 * s) * inverse;
  const Tensor square = s * s;
  const Tensor tail = s * square * polynomial(square, 5, [](int i) { return 1.0 / (2 * i + 3); });

  constexpr double kFactor = 2 * log2e;
  constexpr double kRounded = static_cast<float>(kFactor);
  const Tensor first = s * kRounded;
  const Tensor rest = fma(s, kRounded, -first) + s * (kFactor - kRounded) +
                      (fma(lostInS, square, lostInS) + tail) * kRounded;
  const Tensor fraction = first + rest;
  const Tensor high = n + fraction;
  return {high, (n - high + fraction) + (first - fraction + rest)};
}

/// An error in the logarithm grows with the exponent, so the logarithm is wide.
Tensor power(const Tensor& base, const Tensor& exponent) {
  const Tensor size = abs(base);
  const Wide logarithm = wideLog2(size);
  const Tensor high = logarithm.high * exponent;
  const Tensor low = fma(logarithm.low, exponent, fma(logarithm.high, exponent, -high));
  const Tensor rough = log(size) * exponent;
  const Tensor extreme = where(rough > 0, kInfinity, where(rough < 0, 0, rough));
  const Tensor magnitude = where(abs(rough) < 100, powerOfTwo(high, low),
                                 where((size == 1) | (exponent == 0), 1, extreme));
  const Tensor isWhole = floor(exponent) == exponent;
  const Tensor isOdd = isWhole & (floor(exponent * 0.5) != exponent * 0.5);
  const Tensor isNegative = (base < 0) | (1 / base < 0);
  return where((base < 0) & (size < kInfinity) & !isWhole, kNan,
               where(isNegative & isOdd, -magnitude, magnitude));
}

/// A power with rules for its first `orders` derivatives, since autodiff is wrong at a base of 0.
Tensor differentiablePower(const Tensor& a, const Tensor& b, int orders) {
  Tensor y = power(a, b);
  if (orders == 0)
    return y;
  const Tensor lower = differentiablePower(a, where(b == 0, 0, b - 1), orders - 1);
  return withSlopes(y, a, where(b == 0, 0, b * lower), b,
                    where((a == 0) & (b >= 0), 0, y * log(a)));
}

} // namespace

Tensor expm1(const Tensor& x, Here here) {
  const Call call("expm1", here);
  call.needFloat(x);
  const Tensor series = polynomial(x, 8, [](int i) { return 1 / std::tgamma(i + 3); });
  return withSlope(where(abs(x) < 0.7, fma(x * x, series, x), exp(x) - 1), x, exp(x));
}

Tensor log1p(const Tensor& x, Here here) {
  const Call call("log1p", here);
  call.needFloat(x);
  // The quotient undoes the rounding of the sum.
  const Tensor rounded = 1 + x;
  const Tensor y = where((rounded == 1) | (x == kInfinity), x, log(rounded) * (x / (rounded - 1)));
  return withDerivative(y, {x}, [&](const Tensor& g) { return std::vector{g / rounded}; });
}

Tensor exp2(const Tensor& x, Here here) {
  const Call call("exp2", here);
  call.needFloat(x);
  const Tensor y = powerOfTwo(x, 0);
  return withSlope(y, x, y * ln2);
}

Tensor log2(const Tensor& x, Here here) {
  const Call call("log2", here);
  call.needFloat(x);
  const Tensor n = binadeOf(x);
  const Tensor y = where(isFinite(n), fma(log(timesPowerOfTwo(x, -n)), log2e, n), n);
  return withSlope(y, x, log2e / x);
}

Tensor log10(const Tensor& x, Here here) {
  const Call call("log10", here);
  call.needFloat(x);
  using std::numbers::log10e;
  // Taking the whole part off first gives a power of 10 a whole logarithm.
  const Tensor n = floor(fma(log(x), log10e, 0.5));
  const Tensor y = fma(log(scaled(x, 10, -n, {32, 16, 8, 4, 2, 1})), log10e, n);
  return withSlope(where(isFinite(n), y, n), x, log10e / x);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const Call call("pow", base.here);
  const auto [a, b] = call.floatPair(base, exponent);
  return differentiablePower(a, b, 4);
}

Tensor logAddExp(const Operand& a, const Operand& b) {
  const Call call("logAddExp", a.here);
  const auto [x, y] = call.floatPair(a, b);
  // Equal infinities have no difference.
  const Tensor gap = where((x == y) & isInf(x), 0, x - y);
  return withSlopes(maximum(x, y) + log1p(exp(-abs(gap))), x, sigmoid(gap), y, sigmoid(-gap));
}

Tensor xlogy(const Operand& x, const Operand& y) {
  const Call call("xlogy", x.here);
  const auto [factor, argument] = call.floatPair(x, y);
  const Tensor vanishes = (factor == 0) & ((argument <= 0) | (argument == kInfinity));
  return factor * log(where(vanishes, 1, argument));
}

Tensor logit(const Tensor& x, Here here) {
  const Call call("logit", here);
  call.needFloat(x);
  const Tensor y = where((x < 0.25) | (x > 1), log(x / (1 - x)), log1p((2 * x - 1) / (1 - x)));
  return withSlope(y, x, where((x < 0) | (x > 1), kNan, 1 / (x * (1 - x))));
}

} // namespace ingot
