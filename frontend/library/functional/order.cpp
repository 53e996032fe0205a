// What is composed from sorting and from running totals.
#include "frontend/library/slope.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/indexing.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>

namespace ingot {

namespace {

/// `position` has size 1 along the axis.
Selection selected(const Tensor& x, int axis, const Tensor& position) {
  return {squeeze(gather(x, axis, position), axis), squeeze(position, axis)};
}

} // namespace

Tensor cumsum(const Scope& scope, const Tensor& x, int axis, Here here) {
  const Call call("cumsum", scope, here);
  call.needNumbers(x);
  return cumsum(x, axis);
}

TopK topK(const Scope& scope, const Tensor& x, int64_t k, Here here) {
  const Call call("topK", scope, here);
  call.needRows(x);
  return topK(x, k);
}

Selection maxAlong(const Tensor& x, int axis, Here here) {
  const Call call("maxAlong", here);
  call.needNumbers(x);
  return selected(x, axis, argmax(x, keep(axis)));
}

Selection minAlong(const Tensor& x, int axis, Here here) {
  const Call call("minAlong", here);
  call.needNumbers(x);
  return selected(x, axis, argmin(x, keep(axis)));
}

Selection median(const Tensor& x, int axis, Here here) {
  const Call call("median", here);
  call.needNumbers(x);
  const int64_t half = (x.size(axis) + 1) / 2;
  const Tensor lower = topK(x, half, {.axis = axis, .largest = false}).indices;
  return selected(
      x, axis,
      where(any(isNan(x), keep(axis)), argmax(x, keep(axis)), slice(lower, axis, half - 1, half)));
}

Tensor logCumSumExp(const Tensor& x, int axis, Here here) {
  const Call call("logCumSumExp", here);
  call.needFloat(x);
  // Each sum is held relative to the greatest element so far, which cancels, and so needs no
  // gradient. A sum of nothing but exp(-infinity) is 0.
  const Tensor greatest = cummax(stopGradient(x), axis).values;
  const Tensor shift = where(isInf(greatest), 0, greatest);
  const Tensor decay = exp(minimum(roll(shift, 1, axis) - shift, 0));
  const Tensor total = linearRecurrence(exp(x - shift), decay, axis);
  return where(total == 0, -kInfinity, log(where(total == 0, 1, total)) + shift);
}

} // namespace ingot
