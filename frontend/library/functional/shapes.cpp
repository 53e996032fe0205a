// Adding and dropping axes, and cutting, joining and repeating along them.
#include "frontend/library/arguments.h"
#include "frontend/library/functional/filter.h"
#include "frontend/library/functional/position_table.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/shapes.h>

#include <algorithm>
#include <numeric>

namespace ingot {

namespace {

Shape resized(Shape shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

/// Whether each axis of x is among `axes`.
std::vector<bool> named(const Call& call, const Tensor& x, const Axes& axes) {
  std::vector<bool> isNamed(x.rank(), !axes.list);
  for (const int axis : axes.list.value_or(std::vector<int>()))
    isNamed[call.axisOf(x, axis)] = true;
  return isNamed;
}

/// The position that a padding shows at `i`, which may lie up to `length` outside the axis.
int64_t paddedPosition(int64_t i, int64_t length, PadMode mode) {
  if (mode == PadMode::circular)
    return (i + length) % length;
  const int64_t nearest = std::clamp<int64_t>(i, 0, length - 1);
  return mode == PadMode::reflect ? 2 * nearest - i : nearest;
}

} // namespace

Tensor unsqueeze(const Tensor& x, int axis, Here here) {
  const Call call("unsqueeze", here);
  if (axis < -x.rank() - 1 || axis > x.rank())
    call.reject(fmt::format("an axis from {} to {}", -x.rank() - 1, x.rank()),
                std::to_string(axis));
  Shape shape = x.shape();
  shape.insert(shape.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes, Here here) {
  const Call call("squeeze", here);
  const std::vector<bool> isNamed = named(call, x, axes);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.list && isNamed[axis] && x.size(axis) > 1)
      call.reject(fmt::format("a size of 1 on axis {}", axis), describe(x));
    if (!isNamed[axis] || x.size(axis) > 1)
      shape.push_back(x.size(axis));
  }
  return reshape(x, shape);
}

Tensor flatten(const Tensor& x, int first, int last, Here here) {
  const Call call("flatten", here);
  if (x.rank() == 0)
    return reshape(x, {1});
  const int from = call.axisOf(x, first);
  const int to = call.axisOf(x, last);
  if (from > to)
    call.reject("a first axis that is not after the last", fmt::format("{} and {}", first, last));
  Shape shape = resized(x.shape(), from, -1);
  shape.erase(shape.begin() + from + 1, shape.begin() + to + 1);
  return reshape(x, shape);
}

Tensor moveAxis(const Tensor& x, int from, int to, Here here) {
  const Call call("moveAxis", here);
  from = call.axisOf(x, from);
  to = call.axisOf(x, to);
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

Tensor select(const Tensor& x, int axis, int64_t position, Here here) {
  const Call call("select", here);
  const int64_t length = x.size(axis);
  if (position < -length || position >= length)
    call.reject(fmt::format("a position of axis {} of {}", axis, describe(x)),
                std::to_string(position));
  const int64_t start = position < 0 ? position + length : position;
  return squeeze(slice(x, axis, start, start + 1), axis);
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, int64_t step, Here here) {
  const Call call("slice", here);
  axis = call.axisOf(x, axis);
  call.needPositive("a step", static_cast<double>(step));
  const Tensor range = slice(x, axis, start, stop);
  const int64_t count = (stop - start - 1) / step + 1;
  if (step == 1 || count == 1)
    return slice(range, axis, 0, count);
  // Each position leads a run of `step`. Where the last run fits, all this is a view.
  const int64_t end = start + count * step;
  const Tensor runs =
      end <= x.size(axis) ? slice(x, axis, start, end) : pad(range, axis, 0, end - stop);
  Shape shape = resized(x.shape(), axis, step);
  shape.insert(shape.begin() + axis, count);
  return select(reshape(runs, shape), axis + 1, 0);
}

Tensor sliceScatter(const Tensor& x, const Tensor& values, int axis, int64_t start, int64_t step,
                    Here here) {
  const Call call("sliceScatter", here);
  axis = call.axisOf(x, axis);
  const int64_t length = x.size(axis);
  const int64_t count = values.rank() == x.rank() ? values.size(axis) : 0;
  if (values.dtype() != x.dtype() || values.shape() != resized(x.shape(), axis, count) ||
      start < 0 || start >= length || step < 1 || count - 1 > (length - 1 - start) / step)
    call.reject(fmt::format("values that fit axis {} of {} from {} in steps of {}", axis,
                            describe(x), start, step),
                describe(values));
  if (step > 1)
    return indexScatter(
        x, axis, positionTable(x, {count}, [&](int64_t i) { return start + i * step; }), values);
  std::vector<Tensor> pieces = {values};
  if (start > 0)
    pieces.insert(pieces.begin(), slice(x, axis, 0, start));
  if (start + count < length)
    pieces.push_back(slice(x, axis, start + count, length));
  return concat(pieces, axis);
}

std::vector<Tensor> unbind(const Tensor& x, int axis, Here here) {
  const Call call("unbind", here);
  std::vector<Tensor> pieces(x.size(axis));
  for (int64_t position = 0; position < std::ssize(pieces); ++position)
    pieces[position] = select(x, axis, position);
  return pieces;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis, Here here) {
  const Call call("chunk", here);
  call.needPositive("a count", static_cast<double>(count));
  const int64_t length = x.size(axis);
  const int64_t size = (length - 1) / count + 1;
  std::vector<Tensor> pieces;
  for (int64_t start = 0; start < length; start += size)
    pieces.push_back(slice(x, axis, start, std::min(start + size, length)));
  return pieces;
}

Tensor unfold(const Tensor& x, int axis, int64_t size, int64_t step, Here here) {
  const Call call("unfold", here);
  axis = call.axisOf(x, axis);
  if (size < 1 || size > x.size(axis) || step < 1)
    call.reject(fmt::format("a size from 1 to {} and a step above 0", x.size(axis)),
                fmt::format("{} and {}", size, step));
  const Tensor taps = positionTable(x, {(x.size(axis) - size) / step + 1, size},
                                    [&](int64_t i) { return i / size * step + i % size; });
  return moveAxis(indexSelect(x, axis, taps), axis + 1, -1);
}

Tensor asStrided(const Tensor& x, const Shape& shape, const std::vector<int64_t>& strides,
                 int64_t offset, Here here) {
  const Call call("asStrided", here);
  const int64_t count = elementCount(x.shape());
  bool fits = shape.size() == strides.size() && offset >= 0 && offset < count;
  int64_t last = offset;
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = shape[axis] > 0 && strides[axis] >= 0 &&
           shape[axis] - 1 <= (strides[axis] > 0 ? (count - 1 - last) / strides[axis] : INT32_MAX);
    last += fits ? (shape[axis] - 1) * strides[axis] : 0;
  }
  if (!fits)
    call.reject(fmt::format("a stride for each axis, that stay within {}", describe(x)),
                fmt::format("{} by {} from {}", toString(shape), toString(strides), offset));
  const Scope scope = scopeOf(x);
  Tensor positions = scope.full({}, static_cast<double>(offset), i32);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    positions = unsqueeze(positions, -1) + scope.iota(shape[axis]) * std::min(strides[axis], count);
  return indexSelect(flatten(x), 0, positions);
}

Tensor stack(const std::vector<Tensor>& pieces, int axis, Here here) {
  const Call call("stack", here);
  std::vector<Tensor> lifted;
  for (const Tensor& piece : pieces) {
    if (piece.shape() != pieces.front().shape())
      call.reject("pieces of one shape",
                  fmt::format("{} and {}", describe(pieces.front()), describe(piece)));
    lifted.push_back(unsqueeze(piece, axis));
  }
  return concat(lifted, axis);
}

Tensor repeat(const Tensor& x, const std::vector<int64_t>& counts, Here here) {
  const Call call("repeat", here);
  if (std::ssize(counts) < x.rank() || std::ranges::any_of(counts, [](int64_t n) { return n < 1; }))
    call.reject(fmt::format("a count above 0 for each axis of {}", describe(x)), toString(counts));
  Shape sizes = x.shape();
  sizes.insert(sizes.begin(), counts.size() - sizes.size(), 1);
  Shape once;
  Shape tiled;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    once.insert(once.end(), {1, sizes[axis]});
    tiled.insert(tiled.end(), {counts[axis], sizes[axis]});
  }
  const Tensor tiles = broadcast(reshape(x, once), tiled);
  std::ranges::transform(sizes, counts, sizes.begin(), std::multiplies());
  return reshape(tiles, sizes);
}

Tensor repeatInterleave(const Tensor& x, int64_t count, int axis, Here here) {
  const Call call("repeatInterleave", here);
  axis = call.axisOf(x, axis);
  call.needPositive("a count", static_cast<double>(count));
  const Tensor once = unsqueeze(x, axis + 1);
  return flatten(broadcast(once, resized(once.shape(), axis + 1, count)), axis, axis + 1);
}

Tensor flip(const Tensor& x, const Axes& axes, Here here) {
  const Call call("flip", here);
  const std::vector<bool> isNamed = named(call, x, axes);
  Tensor y = x;
  for (int axis = 0; axis < x.rank(); ++axis)
    if (const int64_t length = x.size(axis); isNamed[axis] && length > 1)
      y = filtered(y, axis, length, [&](int64_t i) { return Taps{{length - 1 - i}}; });
  return y;
}

Tensor roll(const Tensor& x, int64_t shift, int axis, Here here) {
  const Call call("roll", here);
  const int64_t length = x.size(axis);
  const int64_t cut = (length - shift % length) % length;
  return cut == 0 ? x : concat({slice(x, axis, cut, length), slice(x, axis, 0, cut)}, axis);
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode, Here here) {
  const Call call("pad", here);
  axis = call.axisOf(x, axis);
  const int64_t most =
      mode == PadMode::replicate ? 1 << 24 : x.size(axis) - (mode == PadMode::reflect ? 1 : 0);
  if (std::min(before, after) < 0 || std::max(before, after) > most)
    call.reject(fmt::format("amounts from 0 to {} for axis {} of {}", most, axis, describe(x)),
                fmt::format("{} and {}", before, after));
  const int64_t length = x.size(axis);
  return filtered(x, axis, before + length + after,
                  [&](int64_t i) { return Taps{{paddedPosition(i - before, length, mode)}}; });
}

} // namespace ingot
