#include "importer/calls/memory.h"

#include "importer/calls/context.h"
#include "importer/calls/op.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/shapes.h>
#include <ingot/regions.h>

namespace ingot::importer {

namespace {

constexpr Op kChange{"change"};
constexpr Op kDetach{"detach"};
/// Reading and writing a view recurse through its bases.
constexpr int kDeepestView = 1000;

/// Any view's elements go back to the positions that the same view takes of all positions.
Value scatteredBack(const Call& view, size_t result, const Value& changed) {
  const Value& base = view.self();
  Value all = reshape(view.scope.iota(elementCount(base.shape())), base.shape());
  const Value positions = view.again(result, [&](const Value& /*base*/) { return all; });
  return reshape(indexScatter(flatten(base.whole()), 0, positions.whole(), changed.whole()),
                 base.shape());
}

bool canBeViewed(const pt2::TensorMeta& from, const Shape& to) {
  if (elementCount(to) == 0)
    return false;
  for (const AxisGroup& group : groupsOf(from.shape, to))
    for (size_t i = 1; i < group.from.size(); ++i)
      if (from.strides.at(group.from[i - 1]) !=
          from.strides.at(group.from[i]) * from.shape[group.from[i]])
        return false;
  return true;
}

bool areLaidAlike(const pt2::TensorMeta& a, const pt2::TensorMeta& b) {
  if (a.type != b.type || a.shape != b.shape || a.offset != b.offset)
    return false;
  for (size_t axis = 0; axis < a.shape.size(); ++axis)
    if (a.shape[axis] > 1 && a.strides.at(axis) != b.strides.at(axis))
      return false;
  return true;
}

} // namespace

Slot::Slot(Value value, Slot& base, const Call& call, size_t result)
    : meta(call.meta(result)), value_(std::move(value)), base_(&base), view_(&call),
      result_(result), taken_(base.read()), depth_(base.depth_ + 1) {
  if (depth_ > kDeepestView)
    fail("more than {} views are taken of each other", kDeepestView);
}

const Value& Slot::read() {
  if (base_ && !base_->read().is(taken_)) {
    taken_ = base_->read();
    // A view that was taken under `no_grad` stays without a gradient.
    const bool isDetached = madeBy(view_->self(), "detach");
    value_ = view_->again(result_, [&](const Value& /*old*/) {
      return isDetached ? detached(view_->context, taken_) : taken_;
    });
  }
  return value_;
}

void Slot::write(const Value& value, bool isUnseen) {
  if (value.isEmpty())
    return;
  if (!base_) {
    value_ = isUnseen ? changedUnseen(value.origin->context, value_, value) : value;
    return;
  }
  const Value before = base_->read();
  Call view = *view_;
  view.arguments.front().content = before;
  const Value after = (view.op.putBack ? view.op.putBack : scatteredBack)(view, result_, value);
  base_->write(view.context.adopt(kChange, after, {before, value}), isUnseen);
  if (!isUnseen) {
    taken_ = base_->read();
    value_ = value;
  }
}

bool aliasesSelf(const Call& call, const Value& result) {
  if (call.arguments.empty() || call.arguments.front().name != "self" || !call.isTensor("self"))
    return false;
  if (call.op.kind == Kind::reshape)
    return canBeViewed(call.selfMeta, call.shape());
  if (call.op.kind == Kind::conversion)
    return result.is(call.self()) && !call.flag("copy") && areLaidAlike(call.selfMeta, call.meta());
  return call.op.kind == Kind::view;
}

Value detached(Context& context, const Value& x) {
  if (x.isEmpty() || x.dtype() != f32 || (x.origin && !x.origin->mayHaveGradient))
    return x;
  return context.adopt(kDetach, pointwise([](Tensor t) { return stopGradient(t); }, x), {x});
}

Value changedUnseen(Context& context, const Value& before, const Value& changed) {
  if (before.isEmpty() || before.dtype() != f32 || !before.origin->mayHaveGradient)
    return detached(context, changed);
  const Order& order = before.order();
  const Tensor joined = withDerivative(stopGradient(changed.whole(order)), {before.whole(order)},
                                       [](const Tensor& g) { return std::vector{g}; });
  return context.adopt(kChange, Value(joined, order), {before, changed});
}

} // namespace ingot::importer
