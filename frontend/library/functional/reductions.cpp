#include "frontend/library/slope.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/scope_of.h>

#include <cmath>

namespace ingot {

namespace {

/// Where x first equals `extreme`, which is its reduction with the axes kept.
Tensor firstPosition(const Tensor& x, const Tensor& extreme, const Axes& axes) {
  Shape reduced = x.shape();
  for (size_t axis = 0; axis < reduced.size(); ++axis)
    reduced[axis] /= extreme.shape()[axis];
  const Tensor positions = reshape(scopeOf(x).iota(elementCount(reduced)), reduced);
  return min(where((x == extreme) | isNan(x), positions, INT32_MAX), axes);
}

/// x^exponent for an x that is not negative, with a gradient of 0 at 0.
Tensor powerAboveZero(const Tensor& x, double exponent) {
  return where(x == 0, exponent > 0 ? 0 : kInfinity, pow(where(x == 0, 1, x), exponent));
}

/// Keeps the axis. A long one is first folded onto itself, which is quicker than a running product.
Tensor productAlong(Tensor x, int axis) {
  constexpr int64_t kFolds = 8;
  const int64_t length = x.size(axis);
  if (const int64_t part = length / kFolds; part >= kFolds) {
    Tensor folded = slice(x, axis, 0, part);
    for (int64_t fold = 1; fold < kFolds; ++fold)
      folded *= slice(x, axis, fold * part, (fold + 1) * part);
    x = length % kFolds == 0 ? folded
                             : concat({folded, slice(x, axis, kFolds * part, length)}, axis);
  }
  return slice(cumprod(x, axis), axis, x.size(axis) - 1, x.size(axis));
}

} // namespace

Tensor argmax(const Tensor& x, const Axes& axes, Here here) {
  const Call call("argmax", here);
  call.needNumbers(x);
  return firstPosition(x, max(x, keep(axes)), axes);
}

Tensor argmin(const Tensor& x, const Axes& axes, Here here) {
  const Call call("argmin", here);
  call.needNumbers(x);
  return firstPosition(x, min(x, keep(axes)), axes);
}

Tensor prod(const Tensor& x, const Axes& axes, Here here) {
  const Call call("prod", here);
  call.needNumbers(x);
  const Shape kept = sum(x, keep(axes)).shape();
  Tensor y = x;
  for (int axis = 0; axis < x.rank(); ++axis)
    if (x.size(axis) > kept[axis])
      y = productAlong(y, axis);
  return reshape(y, sum(x, axes).shape());
}

Tensor any(const Tensor& x, const Axes& axes, Here here) {
  const Call call("any", here);
  return max(cast(cast(x, boolean), i32), axes) != 0;
}

Tensor all(const Tensor& x, const Axes& axes, Here here) {
  const Call call("all", here);
  return min(cast(cast(x, boolean), i32), axes) != 0;
}

Tensor variance(const Tensor& x, const Axes& axes, double correction, Here here) {
  const Call call("variance", here);
  call.needFloat(x);
  // The second mean takes off the first one's rounding, so equal elements give exactly 0.
  const Tensor rough = x - stopGradient(mean(x, keep(axes)));
  const Tensor squares = sum(square(rough - mean(rough, keep(axes))), axes);
  const int64_t count = elementCount(x.shape()) / elementCount(squares.shape());
  if (!(static_cast<double>(count) > correction))
    call.reject(fmt::format("more elements than the correction of {}", correction),
                std::to_string(count));
  return squares / (static_cast<double>(count) - correction);
}

Tensor standardDeviation(const Tensor& x, const Axes& axes, double correction, Here here) {
  const Call call("standardDeviation", here);
  call.needFloat(x);
  return powerAboveZero(variance(x, axes, correction), 0.5);
}

Tensor vectorNorm(const Tensor& x, const Axes& axes, double order, Here here) {
  const Call call("vectorNorm", here);
  call.needFloat(x);
  if (std::isnan(order))
    call.reject("an order", "NaN");
  if (order == 0)
    return sum(cast(x != 0, f32), axes);
  if (order == 1)
    return sum(abs(x), axes);
  if (std::isinf(order))
    return order > 0 ? max(abs(x), axes) : min(abs(x), axes);
  return powerAboveZero(sum(order == 2 ? square(x) : powerAboveZero(abs(x), order), axes),
                        1 / order);
}

Tensor normalize(const Tensor& x, int axis, double epsilon, Here here) {
  const Call call("normalize", here);
  call.needFloat(x);
  return x / clamp(vectorNorm(x, keep(axis)), epsilon, kInfinity);
}

Tensor cosineSimilarity(const Tensor& a, const Tensor& b, int axis, double epsilon, Here here) {
  const Call call("cosineSimilarity", here);
  const auto [x, y] = call.floatPair(a, b);
  const auto length = [&](const Tensor& v) {
    return clamp(vectorNorm(v, axis), epsilon, kInfinity);
  };
  return sum(x * y, axis) / length(x) / length(y);
}

Tensor cdist(const Tensor& a, const Tensor& b, double order, Here here) {
  const Call call("cdist", here);
  if (a.dtype() != f32 || b.dtype() != f32 || a.rank() < 2 || b.rank() < 2 ||
      a.size(-1) != b.size(-1))
    call.reject("f32 [..., P, width] and [..., R, width]",
                fmt::format("{} and {}", describe(a), describe(b)));
  Shape down = a.shape();
  down.insert(down.end() - 1, 1);
  Shape across = b.shape();
  across.insert(across.end() - 2, 1);
  return vectorNorm(reshape(a, down) - reshape(b, across), -1, order);
}

} // namespace ingot
