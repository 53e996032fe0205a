// Reductions, running totals and sorting.
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/order.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>

namespace ingot::importer {

namespace {

using Reduction = std::function<Tensor(const Tensor&, const Axes&)>;

Value reduced(const Call& c, Value x, const Reduction& reduce) {
  std::vector<int> positions;
  for (const int axis : c.axes())
    positions.push_back(x.positionOf(axis));
  if (x.rank() == 0) {
    x = x.reshaped({1});
    positions = {0};
  }
  return Value(reduce(x.whole(x.order()), keep(positions)), x.order()).reshaped(c.shape());
}

template <Tensor (*Function)(const Tensor&, const Axes&, Here)>
Value reducedBy(const Call& c, const Value& x) {
  return reduced(c, x, [&](Tensor t, const Axes& axes) { return Function(t, axes, c.here); });
}

/// Booleans count as 0 and 1.
Value numbersOf(const Call& c) { return c.operand("self", c.dtypeOf("self") == f32 ? f32 : i32); }

/// The operand is converted to the result's type first, and a count of booleans always fits.
Value accumulated(const Call& c, const std::function<Value(const Value&)>& accumulate) {
  const Value x = convertedExactly(c, c.self());
  if (c.dtypeOf("self") == boolean && c.meta().type == pt2::Type::i64)
    return accumulate(x);
  return computedExactly(c, [&](DType dtype) { return accumulate(x.as(dtype)); });
}

template <Tensor (*Function)(const Tensor&, const Axes&, Here), int Neutral>
Results total(const Call& c) {
  if (c.self().isEmpty()) {
    c.ignore("dim");
    return c.full(c.shape(), Neutral, c.dtype());
  }
  return accumulated(c, [&](const Value& x) { return reducedBy<Function>(c, x); });
}

/// Unlike the other reductions, these two reduce nothing for an empty list of axes.
template <Tensor (*Function)(const Tensor&, const Axes&, Here)> Results quantified(const Call& c) {
  if (c.has("dim") && c.integers("dim").empty())
    return c.self().as(boolean);
  return reducedBy<Function>(c, c.self().as(boolean));
}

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
    return IsMax ? reducedBy<max>(c, numbersOf(c)) : reducedBy<min>(c, numbersOf(c));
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

template <bool IsRoot> Results spread(const Call& c) {
  const double correction = c.number("correction", c.flag("unbiased", true) ? 1 : 0);
  const Value result = reduced(c, c.self(), [&](Tensor x, const Axes& axes) {
    return IsRoot ? standardDeviation(x, axes, correction) : variance(x, axes, correction);
  });
  return {result, reducedBy<mean>(c, c.self())};
}

Results normOfVectors(const Call& c) {
  const double order = c.number(c.has("p") ? "p" : "ord", 2);
  return reduced(c, c.operand("self", f32),
                 [&](Tensor x, const Axes& axes) { return vectorNorm(x, axes, order); });
}

template <Tensor (*Function)(const Tensor&, int, Here)> Results running(const Call& c) {
  return accumulated(c, [&](const Value& x) {
    return x.along(c.axis(), [&](Tensor t, int axis) { return Function(t, axis, c.here); });
  });
}

/// Bins of one width, of which the last includes its end.
Results histogram(const Call& c) {
  const double low = c.number("min", 0);
  const double high = c.number("max", 0);
  const int64_t bins = c.integer("bins", 100);
  if (!(low < high))
    fail("histc can be imported only with a min below its max");
  const Tensor x = reshape(c.operand("self", f32).whole(), {-1, 1});
  const Tensor bin = minimum(cast((x - low) * bins / (high - low), i32), bins - 1);
  return sum(cast((bin == c.scope.iota(bins)) & (x >= low) & (x <= high), i32), 0);
}

constexpr Op kOps[] = {
    {"sum", total<sum, 0>},
    {"prod", total<prod, 1>},
    {"mean", [](const Call& c) -> Results { return reducedBy<mean>(c, c.operand("self", f32)); }},
    {"logsumexp special_logsumexp",
     [](const Call& c) -> Results { return reducedBy<logSumExp>(c, c.operand("self", f32)); }},
    {"amax", [](const Call& c) -> Results { return reducedBy<max>(c, numbersOf(c)); }},
    {"amin", [](const Call& c) -> Results { return reducedBy<min>(c, numbersOf(c)); }},
    {"any", quantified<any>},
    {"all", quantified<all>},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"argmax", positionOfExtreme<true>},
    {"argmin", positionOfExtreme<false>},
    {"sort", sorted},
    {"argsort", [](const Call& c) -> Results { return sorted(c).values.back(); }},
    {"topk", greatest},
    {"var var_mean", spread<false>},
    {"std std_mean", spread<true>},
    {"linalg_vector_norm norm", normOfVectors},
    {"cumsum", running<cumsum>},
    {"cumprod", running<cumprod>},
    {"logcumsumexp", running<logCumSumExp>},
    {"histc", histogram},
};

} // namespace

std::span<const Op> reductionOps() { return kOps; }

} // namespace ingot::importer
