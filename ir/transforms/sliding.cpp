#include "ir/transforms/sliding.h"

#include "ir/interpreter/array.h"

namespace ingot::ir {
namespace {

/// Each tap lengthens the kernel, so a larger window is reduced by loops.
constexpr int64_t kMostUnrolledTaps = 64;

Term combine(Builder& b, Reducer reducer, Value first, Value second) {
  if (reducer == Reducer::sum) {
    // Products add up as a matmul's do.
    if (auto product = second.getDefiningOp<MulOp>())
      return b.apply<FmaOp>(product.getLhs(), product.getRhs(), first);
    return b(first) + second;
  }
  return reducer == Reducer::max ? b.apply<MaxOp>(first, second) : b.apply<MinOp>(first, second);
}

Dims commonShape(ArrayRef<Value> operands) {
  Dims shape(shapeOf(operands.front()));
  for (Value operand : operands)
    for (auto [size, own] : llvm::zip_equal(shape, shapeOf(operand)))
      size = std::max(size, own);
  return shape;
}

SmallVector<Term> broadcastTogether(Builder& b, ArrayRef<Value> operands) {
  const Dims shape = commonShape(operands);
  return llvm::map_to_vector(operands, [&](Value x) { return b.broadcast(x, shape); });
}

} // namespace

Slide Slide::of(WindowsOp op) {
  return {.count = shapeOf(op)[op.getAxis()],
          .size = shapeOf(op)[op.getAxis() + 1],
          .stride = static_cast<int64_t>(op.getStride()),
          .dilation = static_cast<int64_t>(op.getDilation())};
}

Term pad(Builder& b, Value x, int64_t axis, int64_t before, int64_t after, double fill) {
  SmallVector<Value, 3> pieces;
  auto addMargin = [&](int64_t size) {
    Dims shape(shapeOf(x));
    shape[axis] = size;
    if (size > 0)
      pieces.push_back(b.constant(shape, elementOf(x), fill));
  };
  addMargin(before);
  pieces.push_back(x);
  addMargin(after);
  return b.concat(pieces, axis);
}

Term regroup(Builder& b, Value x, ArrayRef<int64_t> split, ArrayRef<int64_t> order,
             ArrayRef<int64_t> shape) {
  if (llvm::is_sorted(llvm::filter_to_vector(order, [&](int64_t axis) { return split[axis] > 1; })))
    return b.reshape(x, shape);
  return b.reshape(b.transpose(b.reshape(x, split), order), shape);
}

Term windowsOf(Builder& b, Value x, ArrayRef<Slide> slides, double fill) {
  const int64_t axes = std::ssize(slides);
  for (int64_t axis = axes; axis > 0; --axis) {
    const Slide& slide = slides[axis - 1];
    x = pad(b, x, axis, slide.padding, slide.end() - shapeOf(x)[axis], fill);
  }
  Dims order(2 * axes + 2);
  order.back() = 2 * axes + 1;
  for (int64_t axis = axes; axis > 0; --axis) {
    const Slide& slide = slides[axis - 1];
    if (slide.padding < 0)
      x = b.slice(x, axis, -slide.padding, shapeOf(x)[axis] + slide.padding);
    Dims shape(shapeOf(x));
    shape[axis] = slide.size;
    shape.insert(shape.begin() + axis, slide.count);
    x = b.apply<WindowsOp>(typeOf(x).clone(shape), x, axis, slide.stride, slide.dilation);
    order[axis] = 2 * axis - 1;
    order[axes + axis] = 2 * axis;
  }
  return b.transpose(x, order);
}

Term withPhases(Builder& b, Value x, int64_t axes) {
  Dims shape(shapeOf(x));
  for (int64_t axis = axes; axis > 0; --axis)
    shape.insert(shape.begin() + axis + 1, 1);
  return b.reshape(x, shape);
}

Term joinPhases(Builder& b, Value x, ArrayRef<int64_t> lengths) {
  Dims shape = {shapeOf(x).front()};
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    shape.push_back(product(shapeOf(x).slice(1 + 2 * axis, 2)));
  shape.push_back(shapeOf(x).back());
  Term joined = b.reshape(x, shape);
  for (auto [axis, length] : llvm::enumerate(lengths))
    joined = b.slice(joined, static_cast<int64_t>(axis) + 1, 0, length);
  return joined;
}

Term reduceTaps(Builder& b, Reducer reducer, ArrayRef<Value> operands, int64_t axes,
                llvm::function_ref<Term(ArrayRef<Term>)> term) {
  Dims shape = commonShape(operands);
  const int64_t first = std::ssize(shape) - 1 - axes;
  const Dims taps(ArrayRef<int64_t>(shape).slice(first, axes));
  Value total;
  if (product(taps) > kMostUnrolledTaps) {
    // One axis at a time: no index map runs across two axes of a window.
    total = term(broadcastTogether(b, operands));
    for (const int64_t axis : llvm::reverse(llvm::seq(first, first + axes)))
      total = b.reduce(reducer, total, {axis});
  } else {
    forEachIndex(taps, [&](const Dims& tap) {
      SmallVector<Value> slices(operands);
      for (Value& slice : slices)
        for (const int64_t axis : llvm::seq(axes))
          slice = b.slice(slice, first + axis, tap[axis], 1);
      const Term next = term(broadcastTogether(b, slices));
      total = total ? combine(b, reducer, total, next) : next;
    });
  }
  shape.erase(shape.begin() + first, shape.end() - 1);
  return b.reshape(total, shape);
}

Term productOf(ArrayRef<Term> factors) {
  return factors.size() == 1 ? factors.front() : factors.front() * productOf(factors.drop_front());
}

} // namespace ingot::ir
