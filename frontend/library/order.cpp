// Functions that depend on the order along an axis: running sums, and the greatest elements.
#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/regions.h>

#include <algorithm>
#include <limits>

namespace ingot {

namespace {

/// A running sum costs about this many additions an element.
constexpr int64_t kScanBlock = 16;

/// Along axis 1 of [outer, length, inner]: within each block, and then over the blocks' totals.
Tensor scan(const Scope& scope, const Tensor& x) {
  const int64_t outer = x.size(0);
  const int64_t length = x.size(1);
  const int64_t inner = x.size(2);
  const int64_t block = std::min(length, kScanBlock);
  const int64_t blocks = ((length - 1) / block) + 1;
  const Tensor terms =
      reshape(pad(x, 1, 0, (blocks * block) - length), {outer, blocks, block, 1, inner});
  // [term, sum, 1]. The triangle is fused into the sum and never stored.
  const Tensor steps = scope.iota(block);
  const Tensor counts = reshape(steps, {block, 1, 1}) <= reshape(steps, {block, 1});
  Tensor sums = sum(where(counts, terms, 0), 2);
  if (blocks > 1) {
    const Tensor totals = slice(slice(sums, 2, block - 1, block), 1, 0, blocks - 1);
    const Tensor before = pad(scan(scope, reshape(totals, {outer, -1, inner})), 1, 1, 0);
    sums += reshape(before, {outer, blocks, 1, inner});
  }
  return slice(reshape(sums, {outer, -1, inner}), 1, 0, length);
}

} // namespace

Tensor cumsum(const Scope& scope, const Tensor& x, int axis, Here here) {
  const Call call("cumsum", scope, here);
  if (x.dtype() == boolean)
    call.reject("an f32 or i32 tensor", describe(x));
  const int64_t length = x.size(axis);
  const Shape outer(x.shape().begin(), x.shape().begin() + (axis < 0 ? axis + x.rank() : axis));
  return reshape(scan(scope, reshape(x, {elementCount(outer), length, -1})), x.shape());
}

TopK topK(const Scope& scope, const Tensor& x, int64_t k, Here here) {
  const Call call("topK", scope, here);
  call.needRows(x);
  const int64_t length = x.size(-1);
  if (k < 1 || k > length)
    call.reject(fmt::format("a k from 1 to the last size of {}", toString(x.shape())),
                std::to_string(k));

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor keys = stopGradient(where(x <= kInfinity, x, kInfinity));
  const Tensor positions = scope.iota(length);
  // The elements that rank below the last one taken. A round needs nothing else of earlier rounds.
  Tensor remain = scope.full({}, 1, boolean);
  std::vector<Tensor> values;
  std::vector<Tensor> indices;
  for (int64_t round = 0; round < k; ++round) {
    const Tensor best = max(where(remain, keys, -kInfinity), keep(-1));
    const Tensor index = min(where(remain & (keys == best), positions, length), keep(-1));
    values.push_back(sum(where(positions == index, x, 0), keep(-1)));
    indices.push_back(index);
    remain = (keys < best) | ((keys == best) & (positions > index));
  }
  return {.values = concat(values, -1), .indices = concat(indices, -1)};
}

} // namespace ingot
