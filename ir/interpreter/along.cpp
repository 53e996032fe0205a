// Reference evaluation of the ops that work on each line along one axis.

#include "ir/along.h"

#include "ir/interpreter/interpreter.h"

#include <cmath>

namespace ingot::ir {
namespace {

/// An i32 wraps here already, since a double cannot hold every product.
double combine(Combiner combiner, double before, double next, Type element) {
  if (combiner == Combiner::replace)
    return next;
  if (combiner == Combiner::max || combiner == Combiner::min)
    return (combiner == Combiner::max ? greater : lesser)(before, next);
  if (combiner == Combiner::sum)
    return before + next;
  if (element.isInteger())
    return static_cast<int32_t>(static_cast<int64_t>(before) * static_cast<int64_t>(next));
  return before * next;
}

bool isBelow(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

} // namespace

Arrays GatherAlongOp::evaluate(Frame& frame) {
  const Array& table = frame[getTable()];
  Array result(shapeOf(*this));
  const Type element = elementOf(*this);
  forEachIndex(shapeOf(getIndices()), [&](const Dims& tap) {
    Dims source = tap;
    source[getAxis()] =
        std::clamp<int64_t>(frame[getIndices()].at(tap), 0, table.shape[getAxis()] - 1);
    Dims index = tap;
    index[getAxis()] /= tapsOf(*this);
    double& total = result.at(index);
    if (!getWeights())
      total = table.at(source);
    else if (const double weight = frame[getWeights()].at(tap); weight != 0)
      total = frame.round(total + frame.round(table.at(source) * weight, element), element);
  });
  return {result};
}

Arrays ArgmaxAlongOp::evaluate(Frame& frame) {
  const Array& table = frame[getTable()];
  const uint64_t axis = getAxis();
  Array result(shapeOf(*this));
  Array greatest(result.shape);
  forEachIndex(shapeOf(getIndices()), [&](const Dims& tap) {
    Dims source = tap;
    source[axis] = std::clamp<int64_t>(frame[getIndices()].at(tap), 0, table.shape[axis] - 1);
    Dims index = tap;
    index[axis] /= tapsOf(*this);
    if (tap[axis] % tapsOf(*this) == 0 || isBelow(greatest.at(index), table.at(source))) {
      greatest.at(index) = table.at(source);
      result.at(index) = static_cast<double>(source[axis]);
    }
  });
  return {result};
}

Arrays ScatterAlongOp::evaluate(Frame& frame) {
  Array result = frame[getBase()];
  const Array& updates = frame[getUpdates()];
  const Type element = elementOf(*this);
  forEachIndex(updates.shape, [&](const Dims& index) {
    Dims target = index;
    const int64_t position = target[getAxis()] = frame[getIndices()].at(index);
    if (position >= 0 && position < result.shape[getAxis()])
      result.at(target) = frame.round(
          combine(getCombiner(), result.at(target), updates.at(index), element), element);
  });
  return {result};
}

Arrays CumulateOp::evaluate(Frame& frame) {
  Array result = frame[getX()];
  const uint64_t axis = getAxis();
  forEachIndex(result.shape, [&](const Dims& step) {
    if (step[axis] == 0)
      return;
    Dims index = step;
    if (getReverse())
      index[axis] = result.shape[axis] - 1 - step[axis];
    Dims before = index;
    before[axis] += getReverse() ? 1 : -1;
    const double carried = result.at(before) * (getDecay() ? frame[getDecay()].at(index) : 1);
    result.at(index) = combine(getCombiner(), carried, result.at(index), elementOf(*this));
  });
  return {result};
}

Arrays ArgsortOp::evaluate(Frame& frame) {
  const Array& x = frame[getX()];
  Array result(shapeOf(*this));
  const int64_t length = x.shape.back();
  const int64_t taken = result.shape.back();
  for (const int64_t row : llvm::seq(countOf(getX()) / length)) {
    const ArrayRef<double> keys = ArrayRef(x.elements).slice(row * length, length);
    auto order = llvm::to_vector(llvm::seq(length));
    llvm::sort(order, [&](int64_t i, int64_t j) {
      if (isBelow(keys[i], keys[j]) || isBelow(keys[j], keys[i]))
        return isBelow(keys[i], keys[j]) != getDescending();
      return i < j;
    });
    std::copy_n(order.begin(), taken, result.elements.begin() + row * taken);
  }
  return {result};
}

} // namespace ingot::ir
