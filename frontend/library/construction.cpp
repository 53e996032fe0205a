// The functions that make and cut tensors, and the initializers built on them.
#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/init.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ingot {

Tensor fullLike(const Tensor& x, double value, Here here) {
  const Call call("fullLike", here);
  // Constants come from a Scope, and there is none here. An f32 x may hold NaN, so x * 0 won't do.
  if (x.dtype() == f32)
    return where(x > 0, value, value);
  return cast(cast(x, i32) * 0 + value, x.dtype());
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value, Here here) {
  const Call call("pad", here);
  if (before < 0 || after < 0)
    call.reject("amounts of at least 0", fmt::format("{} and {}", before, after));
  const Tensor edge = fullLike(slice(x, axis, 0, 1), value);
  const auto margin = [&](int64_t length) {
    Shape shape = x.shape();
    shape[axis < 0 ? axis + x.rank() : axis] = length;
    return broadcast(edge, shape);
  };

  std::vector<Tensor> pieces;
  if (before > 0)
    pieces.push_back(margin(before));
  pieces.push_back(x);
  if (after > 0)
    pieces.push_back(margin(after));
  return concat(pieces, axis);
}

std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<int64_t>& sizes, Here here) {
  const Call call("split", here);
  const int64_t length = x.size(axis);
  const bool eachFits =
      std::ranges::all_of(sizes, [&](int64_t size) { return size > 0 && size <= length; });
  if (!eachFits || std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != length)
    call.reject(fmt::format("positive sizes that add up to axis {} of {}", axis, describe(x)),
                toString(sizes));

  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    pieces.push_back(slice(x, axis, start, start + size));
    start += size;
  }
  return pieces;
}

Tensor oneHot(const Scope& scope, const Tensor& indices, int64_t classes, Here here) {
  const Call call("oneHot", scope, here);
  if (indices.dtype() != i32)
    call.reject("i32 indices", describe(indices));
  call.needPositive("classes", classes);
  Shape column = indices.shape();
  column.push_back(1);
  return cast(reshape(indices, column) == scope.iota(classes), f32);
}

Tensor normal(const Scope& scope, const Shape& shape, Here here) {
  const Call call("normal", scope, here);
  // The Box-Muller transform. 1 - uniform is never 0.
  const Tensor radius = sqrt(-2 * log(1 - uniform(scope / "radius", shape)));
  return radius * cos(2 * std::numbers::pi * uniform(scope / "angle", shape));
}

namespace init {

Initializer zeros() { return constant(0); }

Initializer ones() { return constant(1); }

Initializer constant(double value) {
  return [value](const Scope& scope, const Shape& shape) { return scope.full(shape, value); };
}

Initializer normal(double standardDeviation, Here here) {
  const Call call("init::normal", here);
  if (!std::isfinite(standardDeviation) || standardDeviation < 0)
    call.reject("a standard deviation of at least 0", fmt::format("{}", standardDeviation));
  return [standardDeviation, here](const Scope& scope, const Shape& shape) {
    const CallSite site(here);
    return ingot::normal(scope, shape) * standardDeviation;
  };
}

Initializer uniform(double low, double high, Here here) {
  const Call call("init::uniform", here);
  if (!std::isfinite(high - low) || low > high)
    call.reject("finite bounds with low <= high", fmt::format("{} and {}", low, high));
  return [low, high, here](const Scope& scope, const Shape& shape) {
    const CallSite site(here);
    return low + ingot::uniform(scope, shape) * (high - low);
  };
}

} // namespace init
} // namespace ingot
