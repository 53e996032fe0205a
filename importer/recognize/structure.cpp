#include "importer/recognize/structure.h"

#include "importer/calls/op.h"
#include "importer/calls/ranges.h"

#include <algorithm>
#include <cmath>

namespace ingot::importer {

namespace {

bool areAlike(const Value& a, const Value& b, int depth) {
  if (a.is(b))
    return true;
  const Call* first = madeBy(a, {"add", "sub", "mul", "mean"});
  const Call* second = b.origin;
  if (!first || !second || &first->op != &second->op || depth == 0 || a.shape() != b.shape())
    return false;
  if (first->name() == "mean")
    return first->axes() == second->axes() && areAlike(first->self(), second->self(), depth - 1);
  const auto own = operandsOf(first);
  const auto other = operandsOf(second);
  return own && other && areAlike(own->first, other->first, depth - 1) &&
         areAlike(own->second, other->second, depth - 1);
}

} // namespace

std::optional<std::pair<Value, Value>> operandsOf(const Call* call) {
  if (!call || call->dtype() != f32 || !call->has("other") || call->has("rounding_mode") ||
      call->splat("alpha").value_or(1) != 1)
    return std::nullopt;
  return std::pair(call->operand("self", f32), call->operand("other", f32));
}

std::optional<Scaled> scaledIn(const Value& x) {
  const Call* call = madeBy(x, {"mul", "div"});
  const auto operands = operandsOf(call);
  if (!operands)
    return std::nullopt;
  const bool divides = call->name() == "div";
  std::optional<Scaled> scaled;
  if (const auto number = call->splat("other"))
    scaled = {operands->first, divides ? 1 / *number : *number};
  else if (const auto factor = divides ? std::nullopt : call->splat("self"))
    scaled = {operands->second, *factor};
  const bool isPlain =
      scaled && scaled->inner.shape() == x.shape() && std::isnormal(scaled->factor);
  return isPlain ? scaled : std::nullopt;
}

std::optional<Filling> fillingOf(const Value& x) {
  const Call* call = madeBy(x, {"where", "masked_fill"});
  if (!call || call->dtype() != f32)
    return std::nullopt;
  if (call->name() == "masked_fill") {
    const std::optional<double> fill = call->splat("value");
    return fill ? std::optional(Filling{call->self(), call->value("mask"), true, *fill})
                : std::nullopt;
  }
  const std::optional<double> ifTrue = call->splat("self");
  const std::optional<double> ifFalse = call->splat("other");
  if (!ifTrue && !ifFalse)
    return std::nullopt;
  const bool isNegated = ifTrue && (!ifFalse || *ifTrue < *ifFalse);
  return Filling{call->operand(isNegated ? "other" : "self", f32), call->value("condition"),
                 isNegated, isNegated ? *ifTrue : *ifFalse};
}

Value reshapedFrom(const Value& x) {
  if (const Call* reshape = madeBy(x, "reshape"))
    return reshape->self();
  // A decomposed einsum permutes there and back.
  Order moving = naturalOrder(x.rank());
  std::erase_if(moving, [&](int axis) { return x.size(axis) == 1; });
  const Call* permute = madeBy(x, "permute");
  for (int depth = 0; permute && depth < kDeepestSearch; ++depth) {
    const Order axes = permutationOf(*permute);
    for (int& axis : moving)
      axis = axes.at(axis);
    if (std::ranges::is_sorted(moving))
      return permute->self();
    permute = madeBy(permute->self(), "permute");
  }
  return {};
}

bool areAlike(const Value& a, const Value& b) { return areAlike(a, b, 3); }

std::optional<int> keptAxisOf(const Call* reduction) {
  if (!reduction || reduction->axes().size() != 1 ||
      std::ssize(reduction->shape()) != reduction->self().rank())
    return std::nullopt;
  return reduction->axes().front();
}

} // namespace ingot::importer
