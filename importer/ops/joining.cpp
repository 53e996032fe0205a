// Ops that join, repeat, pad or rearrange into a new tensor.
#include "importer/ops/integers.h"
#include "importer/ops/search.h"
#include "importer/ops/table.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/indexing.h>
#include <ingot/functional/integers.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>

#include <algorithm>

namespace ingot::importer {

namespace {

/// Pieces without elements are left out, whatever their shapes.
Value joined(std::vector<Value> pieces, int64_t dim, DType dtype) {
  std::erase_if(pieces, [](const Value& piece) { return piece.isEmpty(); });
  if (pieces.empty())
    fail("there is nothing to join");
  if (pieces.size() == 1)
    return pieces.front().as(dtype);
  const Order order = chiefOrder(pieces);
  std::vector<Tensor> tensors;
  tensors.reserve(pieces.size());
  for (const Value& piece : pieces)
    tensors.push_back(piece.as(dtype).whole(order));
  const auto position = std::ranges::find(order, axisAmong(dim, pieces.front().rank()));
  return {concat(tensors, static_cast<int>(position - order.begin())), order};
}

Results stacked(const Call& c) {
  const int axis = axisAmong(c.integer("dim", 0), static_cast<int>(c.shape().size()));
  Shape shape = c.shape();
  shape.at(axis) = 1;
  std::vector<Value> pieces = c.values("tensors");
  for (Value& piece : pieces)
    piece = piece.reshaped(shape);
  return joined(pieces, axis, c.dtype());
}

/// x, with each axis as often as makes it `shape`: all of it in turn, or each position in a row.
Value repeatedTo(const Value& x, const Shape& shape, bool isInterleaved) {
  Shape own = x.shape();
  if (own.size() > shape.size())
    fail("cannot repeat {} to {}", toString(own), toString(shape));
  own.insert(own.begin(), shape.size() - own.size(), 1);
  Shape once;
  Shape often;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t count = shape[axis] / std::max<int64_t>(own[axis], 1);
    once.insert(once.end(), {isInterleaved ? own[axis] : 1, isInterleaved ? 1 : own[axis]});
    often.insert(often.end(),
                 {isInterleaved ? own[axis] : count, isInterleaved ? count : own[axis]});
  }
  return x.reshaped(once).expanded(often).reshaped(shape);
}

/// Each position as often as `counts` says, which must add up to `total`.
Tensor positionsRepeated(const Call& c, const Value& counts, int64_t total) {
  const Tensor ends = cumsum(counts.whole());
  return requiring(placesIn(ends, c.scope.iota(total), true),
                   all(counts.whole() >= 0) & (select(ends, 0, -1) == total),
                   "the counts of repeat_interleave do not add up to its output_size")
      .whole();
}

Results interleaved(const Call& c) {
  if (!c.has("self"))
    return positionsRepeated(c, c.value("repeats"), c.shape().at(0));
  const int axis = c.has("dim") ? c.axis() : 0;
  const Value x = c.has("dim") ? c.self() : c.self().reshaped({elementCount(c.self().shape())});
  if (c.splat("repeats"))
    return repeatedTo(x, c.shape(), true);
  const Tensor positions =
      positionsRepeated(c, c.value("repeats").expanded({x.size(axis)}), c.shape().at(axis));
  return x.along(axis, [&](Tensor t, int place) { return indexSelect(t, place, positions); });
}

/// The amounts come in pairs from the last axis on, and a negative one cuts.
Value padded(const Call& c, std::string_view mode) {
  const std::vector<int64_t> amounts = c.integers(c.has("pad") ? "pad" : "padding");
  const double fill = *c.full({}, c.number("value", 0), c.dtype()).splat();
  Value x = c.self();
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    const int axis = axisAmong(-1 - static_cast<int64_t>(i / 2), x.rank());
    const int64_t before = std::max<int64_t>(amounts[i], 0);
    const int64_t after = std::max<int64_t>(amounts[i + 1], 0);
    const auto lengthened = [&](const Tensor& t, int position) {
      if (mode == "constant")
        return pad(t, position, before, after, fill);
      return pad(t, position, before, after,
                 mode == "reflect" ? PadMode::reflect
                                   : (mode == "circular" ? PadMode::circular : PadMode::replicate));
    };
    if (mode == "circular" && std::min(amounts[i], amounts[i + 1]) < 0)
      fail("circular padding cannot be imported with a negative amount");
    if (before > 0 || after > 0)
      x = x.along(axis, lengthened);
    const int64_t start = before - amounts[i];
    x = x.sliced(axis, start, start + c.shape().at(axis));
  }
  return x;
}

Results rolled(const Call& c) {
  const std::vector<int64_t> shifts = c.integers("shifts");
  std::vector<int64_t> dims = c.integers("dims");
  Value x = dims.empty() ? c.self().reshaped({elementCount(c.shape())}) : c.self();
  dims.resize(shifts.size());
  for (size_t i = 0; i < shifts.size(); ++i)
    x = x.along(axisAmong(dims[i], x.rank()),
                [&](Tensor t, int axis) { return roll(t, shifts[i], axis); });
  return x.reshaped(c.shape());
}

Value flippedAlong(const Value& x, int axis) {
  return x.along(axis, [](Tensor t, int position) { return flip(t, position); });
}

Results flipped(const Call& c) {
  Value x = c.self();
  for (const int64_t dim : c.integers("dims"))
    x = flippedAlong(x, axisAmong(dim, x.rank()));
  return x;
}

Results differences(const Call& c) {
  const int axis = c.axis("dim", -1);
  std::vector<Value> pieces;
  for (const char* name : {"prepend", "self", "append"})
    if (c.has(name) && (c.integer("n", 1) > 0 || name == std::string_view("self")))
      pieces.push_back(c.value(name));
  return computedExactly(c, [&](DType dtype) {
    Value x = joined(pieces, axis, c.dtype() == boolean ? boolean : dtype);
    for (int64_t n = c.integer("n", 1); n > 0; --n)
      x = pointwise([](Tensor a, Tensor b) { return a.dtype() == boolean ? a ^ b : a - b; },
                    x.sliced(axis, 1, x.size(axis)), x.sliced(axis, 0, x.size(axis) - 1));
    return x;
  });
}

template <bool Shuffles> Results shuffledPixels(const Call& c) {
  const int64_t r = c.integer(Shuffles ? "upscale_factor" : "downscale_factor");
  const Shape& large = Shuffles ? c.shape() : c.self().shape();
  if (large.size() < 3 || r < 1)
    fail("{} needs channels, a height and a width", c.name());
  const int64_t height = large.end()[-2] / r;
  const int64_t width = large.back() / r;
  const int64_t channels = large.end()[-3];
  const int64_t batch = elementCount({large.begin(), large.end() - 3});
  const Value x = Shuffles ? c.self().reshaped({batch, channels, r, r, height, width})
                           : c.self().reshaped({batch, channels, height, r, width, r});
  return x.permuted(Shuffles ? Order{0, 1, 4, 2, 5, 3} : Order{0, 1, 3, 5, 2, 4})
      .reshaped(c.shape());
}

Results broadcastTogether(const Call& c) {
  std::vector<Value> all = c.values("tensors");
  for (Value& each : all)
    each = each.expanded(c.shape());
  return all;
}

Results grid(const Call& c) {
  std::vector<Value> all = c.values("tensors");
  const bool swaps = c.text("indexing") == "xy" && all.size() > 1;
  for (size_t i = 0; i < all.size(); ++i) {
    Shape shape(all.size(), 1);
    shape[swaps && i < 2 ? 1 - i : i] = elementCount(all[i].shape());
    all[i] = all[i].reshaped(shape).expanded(c.shape());
  }
  return all;
}

/// `hstack` and its like. A vector gets `leading` axes in front, and missing axes go at the end.
Results stackedAlong(const Call& c, int axis, int leading) {
  std::vector<Value> pieces = c.values("tensors");
  for (Value& piece : pieces) {
    Shape shape = piece.shape();
    if (shape.size() == 1 && c.shape().size() > 1)
      shape.insert(shape.begin(), leading, 1);
    shape.resize(c.shape().size(), 1);
    piece = piece.isEmpty() ? piece : piece.reshaped(shape);
  }
  return joined(pieces, std::min<int64_t>(axis, std::ssize(c.shape()) - 1), c.dtype());
}

Results turned(const Call& c) {
  const std::vector<int64_t> dims = c.integers("dims", {0, 1});
  Value x = c.self();
  const int first = axisAmong(dims.front(), x.rank());
  const int second = axisAmong(dims.back(), x.rank());
  for (int64_t turns = c.integer("k", 1) & 3; turns > 0; --turns)
    x = flippedAlong(x, second).transposed(first, second);
  return x;
}

Results shuffledChannels(const Call& c) {
  Shape shape = c.shape();
  const int64_t groups = std::max<int64_t>(c.integer("groups"), 1);
  shape.at(1) /= groups;
  shape.insert(shape.begin() + 1, groups);
  return c.self().reshaped(shape).transposed(1, 2).reshaped(c.shape());
}

/// Each row has one element of each vector, and the last changes the most often.
Results combinations(const Call& c) {
  const std::vector<Value> all = c.values("tensors");
  Shape shape;
  for (const Value& each : all)
    shape.push_back(elementCount(each.shape()));
  std::vector<Value> columns;
  for (size_t i = 0; i < all.size(); ++i) {
    Shape own(all.size(), 1);
    own[i] = shape[i];
    columns.push_back(all[i].reshaped(own).expanded(shape).reshaped({elementCount(shape), 1}));
  }
  return joined(columns, 1, c.dtype()).reshaped(c.shape());
}

constexpr Op kOps[] = {
    {"cat concat concatenate",
     [](const Call& c) -> Results {
       return joined(c.values("tensors"), c.integer("dim", 0), c.dtype());
     }},
    {"stack", stacked},
    {"repeat tile",
     [](const Call& c) -> Results {
       c.ignore("repeats");
       c.ignore("dims");
       return repeatedTo(c.self(), c.shape(), false);
     }},
    {"repeat_interleave", interleaved},
    {"pad constant_pad_nd",
     [](const Call& c) -> Results { return padded(c, c.text("mode", "constant")); }},
    {"reflection_pad1d reflection_pad2d reflection_pad3d",
     [](const Call& c) -> Results { return padded(c, "reflect"); }},
    {"replication_pad1d replication_pad2d replication_pad3d",
     [](const Call& c) -> Results { return padded(c, "replicate"); }},
    {"roll", rolled},
    {"flip", flipped},
    {"diff", differences},
    {"pixel_shuffle", shuffledPixels<true>},
    {"pixel_unshuffle", shuffledPixels<false>},
    {"broadcast_tensors", broadcastTogether},
    {"meshgrid", grid},
    {"hstack column_stack", [](const Call& c) { return stackedAlong(c, 1, 0); }},
    {"vstack row_stack", [](const Call& c) { return stackedAlong(c, 0, 1); }},
    {"dstack", [](const Call& c) { return stackedAlong(c, 2, 1); }},
    {"flipud", [](const Call& c) -> Results { return flippedAlong(c.self(), 0); }},
    {"fliplr", [](const Call& c) -> Results { return flippedAlong(c.self(), 1); }},
    {"rot90", turned},
    {"channel_shuffle", shuffledChannels},
    {"cartesian_prod", combinations},
};

} // namespace

std::span<const Op> joiningOps() { return kOps; }

} // namespace ingot::importer
