#include "importer/calls/ranges.h"

#include <ingot/functional/shapes.h>

#include <algorithm>

namespace ingot::importer {

Value Range::of(const Value& x) const {
  return x.sliced(axis, start, start + ((count - 1) * step) + 1, step);
}

Value Range::replacedIn(const Value& x, const Value& part) const {
  if (part.isEmpty())
    return x;
  Shape shape = x.shape();
  shape.at(axis) = count;
  Value piece = part.as(x.dtype()).reshaped(shape);
  if (shape == x.shape())
    return piece;
  const Order order = chiefOrder({x, piece});
  const auto position = static_cast<int>(std::ranges::find(order, axis) - order.begin());
  return {sliceScatter(x.whole(order), piece.whole(order), position, start, step), order};
}

Range sliceOf(const Call& call, const Shape& taken) {
  const int axis = call.axis("dim", 0);
  const int64_t size = call.self().size(axis);
  const int64_t start = call.integer("start", 0);
  call.ignore("end");
  call.ignore("length");
  return {axis, std::clamp<int64_t>(start < 0 ? start + size : start, 0, size), taken.at(axis),
          std::min(call.integer("step", 1), size)};
}

Range selectionOf(const Call& call) {
  const int axis = call.axis();
  const int64_t index = call.integer("index");
  return {axis, index < 0 ? index + call.self().size(axis) : index};
}

std::vector<Range> piecesOf(const Call& call) {
  for (const char* name : {"split_size", "split_sizes", "chunks", "sections", "indices"})
    call.ignore(name);
  std::vector<Range> pieces;
  Range piece{.axis = call.axis("dim", 0), .count = 0};
  for (const pt2::TensorMeta& result : call.results) {
    piece.start += piece.count;
    piece.count = std::ssize(result.shape) < call.self().rank() ? 1 : result.shape.at(piece.axis);
    pieces.push_back(piece);
  }
  if (piece.start + piece.count != call.self().size(piece.axis))
    fail("pieces that overlap cannot be imported");
  return pieces;
}

Order permutationOf(const Call& call) {
  const int rank = call.self().rank();
  Order axes = naturalOrder(rank);
  if (call.has("dims")) {
    axes.clear();
    for (const int64_t axis : call.integers("dims"))
      axes.push_back(axisAmong(axis, rank));
  } else if (call.has("dim0") || call.has("axis0")) {
    const int first = call.axis(call.has("dim0") ? "dim0" : "axis0");
    const int second = call.axis(call.has("dim0") ? "dim1" : "axis1");
    if (first != second)
      std::swap(axes[first], axes[second]);
  } else if (call.has("source")) {
    const std::vector<int64_t> from = call.integers("source");
    const std::vector<int64_t> to = call.integers("destination");
    std::map<int, int> placed;
    for (size_t i = 0; rank > 0 && i < std::min(from.size(), to.size()); ++i) {
      placed[axisAmong(to[i], rank)] = axisAmong(from[i], rank);
      std::erase(axes, axisAmong(from[i], rank));
    }
    for (const auto [position, axis] : placed)
      axes.insert(axes.begin() + std::min<size_t>(position, axes.size()), axis);
  } else {
    std::ranges::reverse(axes);
  }
  return axes;
}

} // namespace ingot::importer
