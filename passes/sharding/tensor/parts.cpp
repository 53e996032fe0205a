#include "passes/sharding/tensor/parts.h"

namespace ingot::passes::tensor {
namespace {

double real(int64_t number) { return static_cast<double>(number); }

Dims resized(ArrayRef<int64_t> shape, int64_t axis, int64_t size) {
  Dims result(shape);
  result[axis] = size;
  return result;
}

/// The sizes before, along and after an axis.
std::array<int64_t, 3> around(ArrayRef<int64_t> shape, int64_t axis) {
  return {product(shape.take_front(axis)), shape[axis], product(shape.drop_front(axis + 1))};
}

} // namespace

Parts::Parts(Builder& b, RankGroup group, Value position, const Placement& placement)
    : b_(b), group_(group), position_(position), axis_(placement.axis),
      runs_(runsOf(placement, group.size)) {}

Value Parts::take(Value whole) const {
  const auto [outer, length, inner] = around(shapeOf(whole), axis_);
  const Value byIndex = b_.transpose(b_.reshape(whole, {outer, length, inner}), {1, 0, 2});
  const Value indices = wholeIndices();
  const int64_t own = countOf(indices);
  const Value rows = b_.apply<GatherOp>(typeOf(whole).clone({own, outer * inner}),
                                        b_.reshape(byIndex, {length, outer * inner}), indices);
  return b_.reshape(b_.transpose(b_.reshape(rows, {own, outer, inner}), {1, 0, 2}),
                    resized(shapeOf(whole), axis_, own));
}

Value Parts::gather(Value part) const {
  const auto [outer, own, inner] = around(shapeOf(part), axis_);
  const int64_t ranks = group_.size;
  const Value all = b_.reshape(allGather(b_, part, group_), {ranks, outer, own, inner});
  const auto pieces = llvm::map_to_vector(runs_, [&](const Run& run) -> Value {
    Value x = b_.slice(all, 2, run.localStart, run.count * run.part);
    x = b_.reshape(x, {ranks, outer, run.count, run.part, inner});
    x = b_.reshape(b_.transpose(x, {1, 2, 0, 3, 4}), {outer, run.count, ranks * run.part, inner});
    return b_.reshape(b_.slice(x, 2, 0, run.length),
                      resized(shapeOf(part), axis_, run.count * run.length));
  });
  return b_.concat(pieces, axis_);
}

Value Parts::scatterSum(Value term) const {
  const auto [outer, length, inner] = around(shapeOf(term), axis_);
  const int64_t ranks = group_.size;
  const auto pieces = llvm::map_to_vector(runs_, [&](const Run& run) -> Value {
    Value x = b_.slice(term, axis_, run.start, run.count * run.length);
    x = b_.reshape(x, {outer, run.count, run.length, inner});
    if (const int64_t padding = (ranks * run.part) - run.length; padding > 0)
      x = b_.concat({x, b_.constant(resized(shapeOf(x), 2, padding), elementOf(x), 0)}, 2);
    x = b_.transpose(b_.reshape(x, {outer, run.count, ranks, run.part, inner}), {2, 0, 1, 3, 4});
    return b_.reshape(x, {ranks, outer, run.count * run.part, inner});
  });
  const Value own = reduceScatter(b_, b_.concat(pieces, 2), group_);
  return b_.reshape(own, resized(shapeOf(term), axis_, shapeOf(own)[1]));
}

Value Parts::withPadding(Value part, double fill) const {
  const Value inside = alongAxis([&](const Run& run, Term places) -> Value {
    return b_.compare(Comparison::lt, places, real(run.length));
  });
  const Value x = isFloat(part) ? b_.cast(part, b_.getF32Type()) : part;
  return b_.cast(b_.select(spread(inside, shapeOf(x)), x, b_.like(x, fill)), elementOf(part));
}

Value Parts::positionsIn(ArrayRef<int64_t> shape) const {
  const Value indices = wholeIndices();
  const Dims local = resized(shape, axis_, countOf(indices));
  const Dims strides = Layout::dense(shape).strides;
  Term positions = spread(indices, local) * real(strides[axis_]);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    if (axis != axis_ && shape[axis] > 1)
      positions = positions + b_.iota(local, axis) * real(strides[axis]);
  return positions;
}

Value Parts::localIndices(Value indices) const {
  Value local = b_.like(indices, -1);
  for (const Run& run : runs_) {
    for (int64_t segment = 0; segment < run.count; ++segment) {
      const Term inSegment = b_(indices) + real(-run.start - (segment * run.length));
      const Term inPart = inSegment - b_(position_) * real(run.part);
      Value own = b_.compare(Comparison::lt, inSegment, real(run.length));
      own = b_.apply<AndOp>(own, b_.compare(Comparison::ge, inPart, 0.0));
      own = b_.apply<AndOp>(own, b_.compare(Comparison::lt, inPart, real(run.part)));
      local = b_.select(own, inPart + real(run.localStart + (segment * run.part)), local);
    }
  }
  return local;
}

Value Parts::alongAxis(llvm::function_ref<Value(const Run&, Term)> each) const {
  const auto pieces = llvm::map_to_vector(runs_, [&](const Run& run) -> Value {
    const Term first = b_(position_) * real(run.part);
    const Term places = b_.iota({run.count, run.part}, 1) + first;
    return b_.reshape(each(run, places), {run.count * run.part});
  });
  return b_.concat(pieces, 0);
}

Value Parts::wholeIndices() const {
  return alongAxis([&](const Run& run, Term places) -> Value {
    const Term inRun =
        run.count > 1 ? places + b_.iota(shapeOf(places), 0) * real(run.length) : places;
    return inRun + real(run.start);
  });
}

Term Parts::spread(Value line, ArrayRef<int64_t> shape) const {
  return b_.broadcast(b_.reshape(line, resized(Dims(shape.size(), 1), axis_, shape[axis_])), shape);
}

} // namespace ingot::passes::tensor
