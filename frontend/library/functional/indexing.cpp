// The ways of indexing that are a gather or a scatter in another shape.
#include "frontend/library/arguments.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/indexing.h>
#include <ingot/functional/shapes.h>

namespace ingot {

namespace {

/// The indices along `axis` of a tensor like x, for all its lines.
Tensor forAllLines(const Call& call, const Tensor& x, int axis, const Tensor& indices) {
  if (indices.dtype() != i32)
    call.reject("i32 indices", describe(indices));
  Shape shape(x.rank(), 1);
  shape[axis] = elementCount(indices.shape());
  return reshape(indices, shape);
}

/// That of x, with `axes` in place of one.
Shape replacing(const Tensor& x, int axis, const Shape& axes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), axes.begin(), axes.end());
  return shape;
}

/// Row-major positions among the leading axes; -1 where any index is out of range.
Tensor positionsOf(const Call& call, const Tensor& x, const std::vector<Tensor>& indices) {
  if (indices.empty() || std::ssize(indices) > x.rank())
    call.reject(fmt::format("indices for 1 to {} axes", x.rank()), std::to_string(indices.size()));
  Tensor position = indices.front();
  Tensor fits;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    const Tensor& index = indices[axis];
    if (index.dtype() != i32)
      call.reject("i32 indices", describe(index));
    const Tensor inRange = (index >= 0) & (index < x.size(axis));
    fits = axis == 0 ? inRange : fits & inRange;
    position = axis == 0 ? index : position * x.size(axis) + index;
  }
  return indices.size() == 1 ? position : where(fits, position, -1);
}

} // namespace

Tensor indexSelect(const Tensor& x, int axis, const Tensor& indices, Here here) {
  const Call call("indexSelect", here);
  axis = call.axisOf(x, axis);
  return reshape(gather(x, axis, forAllLines(call, x, axis, indices)),
                 replacing(x, axis, indices.shape()));
}

Tensor indexScatter(const Tensor& x, int axis, const Tensor& indices, const Operand& updates,
                    const ScatterOptions& options, Here here) {
  const Call call("indexScatter", here);
  axis = call.axisOf(x, axis);
  const Tensor picks = forAllLines(call, x, axis, indices);
  if (updates.isNumber)
    return scatter(x, axis, picks, updates, options);
  const Tensor all = broadcast(updates.tensor, replacing(x, axis, indices.shape()));
  return scatter(x, axis, picks, reshape(all, replacing(x, axis, {picks.size(axis)})), options);
}

Tensor indexGet(const Tensor& x, const std::vector<Tensor>& indices, Here here) {
  const Call call("indexGet", here);
  const Tensor positions = positionsOf(call, x, indices);
  return indexSelect(flatten(x, 0, static_cast<int>(indices.size()) - 1), 0, positions);
}

Tensor indexPut(const Tensor& x, const std::vector<Tensor>& indices, const Operand& updates,
                const ScatterOptions& options, Here here) {
  const Call call("indexPut", here);
  const Tensor positions = positionsOf(call, x, indices);
  const Tensor rows = flatten(x, 0, static_cast<int>(indices.size()) - 1);
  return reshape(indexScatter(rows, 0, positions, updates, options), x.shape());
}

Tensor maskedScatter(const Tensor& x, const Tensor& mask, const Tensor& source, Here here) {
  const Call call("maskedScatter", here);
  if (mask.dtype() != boolean || source.dtype() != x.dtype())
    call.reject(fmt::format("a boolean mask and an {} source", toString(x.dtype())),
                fmt::format("{} and {}", describe(mask), describe(source)));
  const Tensor holds = flatten(broadcast(mask, x.shape()));
  const Tensor next = where(holds, cumsum(cast(holds, i32)) - 1, 0);
  return where(mask, reshape(gather(flatten(source), 0, next), x.shape()), x);
}

} // namespace ingot
