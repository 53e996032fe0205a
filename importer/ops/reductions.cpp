// Reductions and running totals.
#include "importer/ops/integers.h"
#include "importer/ops/reducing.h"
#include "importer/ops/table.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>

namespace ingot::importer {

namespace {

template <Tensor (*Function)(const Tensor&, const Axes&, Here)>
Value reducedBy(const Call& c, const Value& x) {
  return reducedOver(c, x, c.axes(),
                     [&](Tensor t, const Axes& axes) { return Function(t, axes, c.here); });
}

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

template <bool IsRoot> Results spread(const Call& c) {
  const double correction = c.number("correction", c.flag("unbiased", true) ? 1 : 0);
  const Value result = reducedOver(c, c.self(), c.axes(), [&](Tensor x, const Axes& axes) {
    return IsRoot ? standardDeviation(x, axes, correction) : variance(x, axes, correction);
  });
  return {result, reducedBy<mean>(c, c.self())};
}

template <Tensor (*Function)(const Tensor&, int, Here)> Results running(const Call& c) {
  return accumulated(c, [&](const Value& x) {
    return x.along(c.axis(), [&](Tensor t, int axis) { return Function(t, axis, c.here); });
  });
}

/// Bins of one width, of which the last includes its end. Equal limits stand for those of the data.
Results histogram(const Call& c) {
  const int64_t bins = c.integer("bins", 100);
  const Tensor x = reshape(c.operand("self", f32).whole(), {-1, 1});
  Tensor low = c.scope.full({}, c.number("min", 0));
  Tensor high = c.scope.full({}, c.number("max", 0));
  if (c.number("min", 0) == c.number("max", 0)) {
    const Tensor margin = cast(min(x) == max(x), f32);
    low = min(x) - margin;
    high = max(x) + margin;
  }
  const Tensor bin = minimum(cast((x - low) * bins / (high - low), i32), bins - 1);
  return sum(cast((bin == c.scope.iota(bins)) & (x >= low) & (x <= high), i32), 0);
}

Value withoutNan(const Value& x) {
  return pointwise([](Tensor t) { return where(isNan(t), 0, t); }, x);
}

Results meanOfNumbers(const Call& c) {
  const Value counts = pointwise([](Tensor x) { return cast(!isNan(x), f32); }, c.self());
  return pointwise(std::divides(), reducedBy<sum>(c, withoutNan(c.self())),
                   reducedBy<sum>(c, counts));
}

/// The reverse of broadcasting.
Results summedToShape(const Call& c) {
  const int added = c.self().rank() - static_cast<int>(c.shape().size());
  std::vector<int> axes;
  for (int axis = 0; axis < c.self().rank(); ++axis)
    if (axis < added || c.shape()[axis - added] == 1)
      axes.push_back(axis);
  if (axes.empty())
    return c.self();
  return accumulated(c, [&](const Value& x) {
    return reducedOver(c, x, axes, [](Tensor t, const Axes& all) { return sum(t, all); });
  });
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
    {"var var_mean", spread<false>},
    {"std std_mean", spread<true>},
    {"cumsum", running<cumsum>},
    {"cumprod", running<cumprod>},
    {"logcumsumexp", running<logCumSumExp>},
    {"histc", histogram},
    {"aminmax",
     [](const Call& c) -> Results {
       return {reducedBy<min>(c, numbersOf(c)), reducedBy<max>(c, numbersOf(c))};
     }},
    {"count_nonzero",
     [](const Call& c) -> Results { return reducedBy<sum>(c, c.self().as(boolean).as(i32)); }},
    {"nansum",
     [](const Call& c) -> Results {
       return accumulated(c, [&](const Value& x) { return reducedBy<sum>(c, withoutNan(x)); });
     }},
    {"nanmean", meanOfNumbers},
    {"sum_to_size", summedToShape},
};

} // namespace

std::span<const Op> reductionOps() { return kOps; }

} // namespace ingot::importer
