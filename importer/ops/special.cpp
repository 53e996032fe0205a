// Special functions, which distributions and filters need, out of the elementary ones.
#include "importer/ops/table.h"

#include <ingot/functional/elementwise.h>
#include <ingot/regions.h>

#include <cmath>
#include <limits>
#include <numbers>

namespace ingot::importer {

namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// Stirling's series is exact in f32 from here on.
constexpr int kLarge = 6;

/// The highest power comes first.
Tensor polynomial(const Tensor& x, std::initializer_list<double> coefficients) {
  Tensor sum = fullLike(x, *coefficients.begin());
  for (const double coefficient : std::span(coefficients).subspan(1))
    sum = fma(sum, x, coefficient);
  return sum;
}

Tensor withSlope(const Tensor& y, const Tensor& x, const Tensor& slope) {
  return withDerivative(y, {x}, [&](const Tensor& g) { return std::vector{g * slope}; });
}

/// A Chebyshev fit, whose relative error is about 1e-7 in the tail too.
Tensor complementaryErf(const Tensor& x) {
  const Tensor z = minimum(abs(x), 11);
  const Tensor t = 1 / fma(z, 0.5, 1);
  const Tensor fit = polynomial(t, {0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
                                    -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223});
  const Tensor square = z * z;
  const Tensor tail = t * exp(fit - fma(z, z, -square)) * exp(-square);
  return withSlope(where(x < 0.5, 1 - erf(x), tail), x, -2 * inv_sqrtpi * exp(-x * x));
}

/// Giles's two polynomials.
Tensor inverseErf(const Tensor& x) {
  const Tensor w = -log((1 - x) * (1 + x));
  const Tensor centre =
      polynomial(w - 2.5, {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06,
                           0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941});
  const Tensor tail = polynomial(sqrt(w) - 3, {-0.000200214257, 0.000100950558, 0.00134934322,
                                               -0.00367342844, 0.00573950773, -0.0076224613,
                                               0.00943887047, 1.00167406, 2.83297682});
  const Tensor y = x * where(abs(x) == 1, kInfinity, where(w < 5, centre, tail));
  return withSlope(y, x, exp(y * y) / (2 * inv_sqrtpi));
}

Tensor cardinalSine(const Tensor& x) {
  const Tensor isSmall = abs(x) < 0.25;
  const Tensor near = where(isSmall, x, 0) * pi;
  const Tensor far = where(isSmall, 1, x);
  // Whole periods come off exactly.
  return where(isSmall,
               polynomial(near * near, {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1}),
               sin(pi * (far - 2 * round(far / 2))) / (pi * far));
}

/// Stirling's series at x + kLarge, and below 0 the reflection formula.
Tensor digamma(const Tensor& x) {
  const Tensor positive = where(x < 0, 1 - x, x);
  const Tensor large = positive + kLarge;
  Tensor y = log(large) - 0.5 / large -
             polynomial(1 / (large * large), {-1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12, 0});
  for (int i = kLarge - 1; i >= 0; --i)
    y -= 1 / (positive + i);
  const Tensor part = where(x < 0, x - round(x), 0.5);
  return where(x < 0, where(part == 0, kNan, y - pi * cos(pi * part) / sin(pi * part)), y);
}

Tensor logGamma(const Tensor& x) {
  const Tensor positive = where(x < 0, 1 - x, x);
  const Tensor isSmall = positive < kLarge;
  const Tensor large = where(isSmall, positive + kLarge, positive);
  Tensor product = positive;
  for (int i = 1; i < kLarge; ++i)
    product *= positive + i;
  const Tensor y = (large - 0.5) * (log(large) - 1) + (std::log(2 * pi) - 1) / 2 +
                   polynomial(1 / (large * large), {1.0 / 1260, -1.0 / 360, 1.0 / 12}) / large -
                   where(isSmall, log(product), 0);
  const Tensor reflected = -log(abs(sin(pi * (x - round(x)))) / pi) - y;
  return withSlope(where(isInf(x), kInfinity, where(x < 0, reflected, y)), x, digamma(x));
}

Tensor normalDistribution(const Tensor& x) { return 0.5 * complementaryErf(x / -sqrt2); }

Tensor entropy(const Tensor& x) {
  return withSlope(where(x < 0, -kInfinity, -xlogy(x, x)), x, -1 - log(x));
}

template <Tensor (*Function)(const Tensor&)> Results ofFloats(const Call& c) {
  return pointwise(Function, c.operand("self", f32));
}

constexpr Op kOps[] = {
    {"erfc special_erfc", ofFloats<complementaryErf>},
    {"erfinv special_erfinv", ofFloats<inverseErf>},
    {"special_ndtr", ofFloats<normalDistribution>},
    {"special_entr", ofFloats<entropy>},
    {"sinc special_sinc", ofFloats<cardinalSine>},
    {"digamma special_digamma special_psi", ofFloats<digamma>},
    {"lgamma special_gammaln", ofFloats<logGamma>},
};

} // namespace

std::span<const Op> specialOps() { return kOps; }

} // namespace ingot::importer
