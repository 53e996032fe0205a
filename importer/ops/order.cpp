// Extremes with their positions, sorting and searching.
#include "importer/ops/reducing.h"
#include "importer/ops/search.h"
#include "importer/ops/table.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/indexing.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/regions.h>

namespace ingot::importer {

namespace {

/// A selection along "dim", or of all elements in PyTorch's order without one.
Results selected(const Call& c, std::optional<int64_t> dim,
                 const std::function<Selection(const Tensor&, int)>& select) {
  Tensor x = numbersOf(c).whole();
  int axis = c.has("dim") || dim ? c.axis("dim", dim) : 0;
  if (x.rank() == 0 || (!c.has("dim") && !dim))
    x = reshape(x, {-1});
  const Selection found = select(x, axis);
  return {reshape(found.values, c.shape()), reshape(found.indices, c.shape())};
}

template <bool IsMax> Results extreme(const Call& c) {
  if (c.has("other")) {
    const DType dtype = c.dtype() == f32 ? f32 : i32;
    return pointwise(IsMax ? maximum : minimum, c.operand("self", dtype),
                     c.operand("other", dtype));
  }
  if (!c.has("dim"))
    return reducedOver(c, numbersOf(c), c.axes(), [](Tensor x, const Axes& axes) {
      return IsMax ? max(x, axes) : min(x, axes);
    });
  return selected(c, {},
                  [](Tensor x, int axis) { return IsMax ? maxAlong(x, axis) : minAlong(x, axis); });
}

template <bool IsMax> Results positionOfExtreme(const Call& c) {
  const auto select = [](Tensor x, int axis) {
    const Tensor positions = IsMax ? argmax(x, axis) : argmin(x, axis);
    return Selection{positions, positions};
  };
  return selected(c, {}, select).values.front();
}

Results sorted(const Call& c) {
  c.ignore("stable");
  return selected(c, -1, [&](Tensor x, int axis) {
    return sort(x, {.axis = axis, .descending = c.flag("descending")});
  });
}

Results greatest(const Call& c) {
  c.ignore("sorted");
  return selected(c, -1, [&](Tensor x, int axis) {
    return topK(x, c.integer("k"), {.axis = axis, .largest = c.flag("largest", true)});
  });
}

Results kthLeast(const Call& c) {
  return selected(c, -1, [&](Tensor x, int axis) {
    const Selection least = topK(x, c.integer("k"), {.axis = axis, .largest = false});
    return Selection{select(least.values, axis, -1), select(least.indices, axis, -1)};
  });
}

/// Without an axis, all elements that equal the median share its gradient.
Results middle(const Call& c) {
  Results found = selected(c, {}, [](Tensor x, int axis) { return median(x, axis); });
  if (c.has("dim") || c.dtype() != f32)
    return found;
  const Tensor x = c.tensor("self");
  const Tensor value = found.values.front().whole();
  const Tensor shares = cast((x == value) | isNan(x), f32);
  return withDerivative(value, {x},
                        [&](const Tensor& g) { return std::vector{shares * (g / sum(shares))}; });
}

template <bool IsMax> Results runningExtreme(const Call& c) {
  return selected(c, {},
                  [](Tensor x, int axis) { return IsMax ? cummax(x, axis) : cummin(x, axis); });
}

Results searched(const Call& c) {
  c.ignore("out_int32");
  const char* name = c.has("boundaries") ? "boundaries" : "sorted_sequence";
  const bool countsEqual = c.text("side", c.flag("right") ? "right" : "left") == "right";
  const DType dtype = commonTypeOf(c, name, "self");
  Tensor sorted = c.operand(name, dtype).whole();
  if (c.has("sorter"))
    sorted = gather(sorted, -1, c.tensor("sorter"));
  const Tensor values = c.operand("self", dtype).whole();
  return reshape(placesIn(sorted, sorted.rank() == 1 ? reshape(values, {-1}) : values, countsEqual),
                 c.shape());
}

Results membership(const Call& c) {
  c.ignore("assume_unique");
  const char* own = c.has("element") ? "element" : "elements";
  const char* test = c.has("test_element") ? "test_element" : "test_elements";
  const DType dtype = commonTypeOf(c, own, test);
  const Tensor found = any(unsqueeze(c.operand(own, dtype).whole(), -1) ==
                               reshape(c.operand(test, dtype).whole(), {-1}),
                           -1);
  return c.flag("invert") ? !found : found;
}

/// Of "dim", or of all elements. A row with a NaN gives NaN.
Results quantiles(const Call& c) {
  const std::string way = c.text("interpolation", "linear");
  const Value& self = c.self();
  const Value lines = c.has("dim") && self.rank() > 0 ? self.moved(c.axis(), -1)
                                                      : self.reshaped({elementCount(self.shape())});
  const Tensor sorted = sort(reshape(lines.whole(), {-1, lines.size(-1)})).values;
  const int64_t last = sorted.size(1) - 1;
  Tensor rank = reshape(c.operand("q", f32).whole(), {1, -1}) * last;
  if (way != "linear" && way != "midpoint")
    rank = way == "lower" ? floor(rank) : (way == "higher" ? ceil(rank) : round(rank));
  const auto at = [&](const Tensor& place) { return gather(sorted, 1, cast(place, i32)); };
  const Tensor share = way == "midpoint" ? fullLike(rank, 0.5) : rank - floor(rank);
  const Tensor below = at(floor(rank));
  const Tensor y =
      way == "linear" || way == "midpoint" ? lerp(below, at(ceil(rank)), share) : below;
  const Tensor greatest = slice(sorted, 1, last, last + 1);
  return reshape(transpose(where(isNan(greatest), greatest, y)), c.shape());
}

constexpr Op kOps[] = {
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"argmax", positionOfExtreme<true>},
    {"argmin", positionOfExtreme<false>},
    {"sort", sorted},
    {"argsort", [](const Call& c) -> Results { return sorted(c).values.back(); }},
    {"topk", greatest},
    {"msort",
     [](const Call& c) {
       return selected(c, 0, [](Tensor x, int) { return sort(x, {.axis = 0}); });
     }},
    {"kthvalue", kthLeast},
    {"median", middle},
    {"cummax", runningExtreme<true>},
    {"cummin", runningExtreme<false>},
    {"searchsorted bucketize", searched},
    {"isin", membership},
    {"quantile", quantiles},
};

} // namespace

std::span<const Op> orderOps() { return kOps; }

} // namespace ingot::importer
