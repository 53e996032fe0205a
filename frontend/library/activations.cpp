#include "frontend/library/slope.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functions.h>
#include <ingot/regions.h>

#include <numbers>

namespace ingot {

namespace {

/// sqrt(2 / pi)
constexpr double kGeluLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

/// What to subtract from x so that its exponentials cannot overflow. It cancels in every result,
/// so it needs no gradient.
Tensor safeShift(const Tensor& x, const Axes& axes) {
  const Tensor largest = max(stopGradient(x), keep(axes));
  return where(abs(largest) == kInfinity, 0, largest);
}

} // namespace

Tensor relu(const Tensor& x, Here here) {
  const Call call("relu", here);
  call.needFloat(x);
  // With the comparison this way round, a NaN goes through.
  return where(x <= 0, 0, x);
}

Tensor sigmoid(const Tensor& x, Here here) {
  const Call call("sigmoid", here);
  call.needFloat(x);
  // Where the exponential overflows, y is rightly 0, but autodiff would give 0 * infinity.
  const Tensor y = 1 / (1 + exp(-x));
  // The slope has that derivative too.
  const Tensor same =
      withDerivative(y, {x}, [&](const Tensor& g) { return std::vector{g * (y * (1 - y))}; });
  return withSlope(y, x, same * (1 - same));
}

Tensor silu(const Tensor& x, Here here) {
  const Call call("silu", here);
  call.needFloat(x);
  const Tensor gate = sigmoid(x);
  const Tensor y = x * gate;
  return withSlope(y, x, fma(y, 1 - gate, gate));
}

Tensor softplus(const Tensor& x, Here here) {
  const Call call("softplus", here);
  call.needFloat(x);
  return withSlope(relu(x) + log1p(exp(-abs(x))), x, sigmoid(x));
}

Tensor gelu(const Tensor& x, Here here) {
  const Call call("gelu", here);
  call.needFloat(x);
  const Tensor t = tanh(x * fma(kGeluCubic, square(x), kGeluLinear));
  const Tensor gate = 0.5 + 0.5 * t;
  // `bump` is 0 once tanh saturates. Multiplying it in first keeps a huge x from overflowing.
  const Tensor bump = x * fma(-t, t, 1);
  const Tensor slope = fma(bump * x, x * (3 * kGeluCubic / 2), fma(bump, kGeluLinear / 2, gate));
  return withSlope(x * gate, x, slope);
}

Tensor geluErf(const Tensor& x, Here here) {
  const Call call("geluErf", here);
  call.needFloat(x);
  const Tensor gate = 0.5 + 0.5 * erf(x * (1 / std::numbers::sqrt2));
  const Tensor density = exp(-0.5 * square(x)) * (kGeluLinear / 2);
  return withSlope(x * gate, x, fma(x, density, gate));
}

Tensor softmax(const Tensor& x, int axis, Here here) {
  const Call call("softmax", here);
  call.needFloat(x);
  const Tensor exponentials = exp(x - safeShift(x, axis));
  const Tensor y = exponentials * (1 / sum(exponentials, keep(axis)));
  return withDerivative(
      y, {x}, [&](const Tensor& g) { return std::vector{y * (g - sum(g * y, keep(axis)))}; });
}

Tensor logSoftmax(const Tensor& x, int axis, Here here) {
  const Call call("logSoftmax", here);
  call.needFloat(x);
  const Tensor shifted = x - safeShift(x, axis);
  return shifted - log(sum(exp(shifted), keep(axis)));
}

Tensor logSumExp(const Tensor& x, const Axes& axes, Here here) {
  const Call call("logSumExp", here);
  call.needFloat(x);
  const Tensor shift = safeShift(x, axes);
  const Tensor total = sum(exp(x - shift), axes);
  return log(total) + reshape(shift, total.shape());
}

} // namespace ingot
