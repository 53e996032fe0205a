#include "passes/numerics/convolution/planes.h"

#include "passes/numerics/convolution/winograd.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// [batch, depth, height, width, channels] -> [batch depth, height, width, channels]
Dims planesOf(Value x) {
  Dims shape(shapeOf(x).drop_front());
  shape.front() *= shapeOf(x).front();
  return shape;
}

/// The planes that `slide` reads for each of its windows, side by side along the channels.
Value stacked(Builder& b, Value x, const Slide& slide, bool backward) {
  const Value padded = pad(b, x, 1, slide.padding, slide.end() - shapeOf(x)[1]);
  const int64_t skipped = std::max<int64_t>(-slide.padding, 0);
  SmallVector<Value> taps;
  for (const int64_t tap : llvm::seq(slide.size))
    taps.push_back(b.slice(padded, 1, skipped + tap * slide.dilation, slide.count));
  if (backward)
    std::ranges::reverse(taps);
  const Value all = b.concat(taps, 4);
  return b.reshape(all, planesOf(all));
}

/// The tensors are named as in ir/ods/convolution.td, and one of them is the op's result.
template <class Op> void replace(Op op, Value x, Value weight, Value y) {
  Geometry plane = Geometry::of(op);
  if (plane.strides.size() != 3 || plane.strides.front() != 1 || !Winograd::suits(op, plane.groups))
    return;
  constexpr bool kMakesX = std::is_same_v<Op, TransposedConvolutionOp>;
  const ArrayRef<int64_t> filter = shapeOf(weight);
  Slide depth = {shapeOf(kMakesX ? x : y)[1], filter[0], 1, plane.dilations[0], plane.padding[0]};
  if (kMakesX)
    depth.padding = (depth.size - 1) * depth.dilation - depth.padding;
  for (Dims* numbers : {&plane.strides, &plane.dilations, &plane.padding})
    numbers->erase(numbers->begin());
  SmallVector<Slide, 2> slides;
  for (const int64_t axis : {0, 1})
    slides.push_back({spatialOf(y)[axis + 1], filter[axis + 1], plane.strides[axis],
                      plane.dilations[axis], plane.padding[axis]});

  // What is left unused here is dead code.
  Builder b = Builder::before(op);
  const Value summed = stacked(b, kMakesX ? y : x, depth, kMakesX);
  const Value other = b.constant(planesOf(kMakesX ? x : y), elementOf(summed), 0);
  if (!Winograd::pays(slides, kMakesX ? other : summed, kMakesX ? summed : other))
    return;
  Dims flat(filter.drop_front());
  flat[kMakesX ? 3 : 2] *= depth.size;
  Value result;
  if constexpr (std::is_same_v<Op, FilterGradientOp>) {
    const Value taps =
        plane.apply<Op>(b, typeOf(weight).clone(flat), summed, b.reshape(y, planesOf(y)));
    result = regroup(b, taps, {filter[1], filter[2], filter[0], filter[3], filter[4]},
                     {2, 0, 1, 3, 4}, filter);
  } else {
    const Value taps =
        regroup(b, weight, filter, kMakesX ? Dims{1, 2, 3, 0, 4} : Dims{1, 2, 0, 3, 4}, flat);
    result =
        b.reshape(plane.apply<Op>(b, typeOf(op).clone(planesOf(op)), summed, taps, op.getBias()),
                  shapeOf(op));
  }
  op.replaceAllUsesWith(result);
  op.erase();
}

} // namespace

void convolveByPlanes(mlir::Block& entry) {
  for (Operation& any : llvm::make_early_inc_range(entry)) {
    if (auto op = mlir::dyn_cast<ConvolutionOp>(any))
      replace(op, op.getX(), op.getWeight(), op);
    else if (auto gradient = mlir::dyn_cast<FilterGradientOp>(any))
      replace(gradient, gradient.getX(), gradient, gradient.getY());
    else if (auto transposed = mlir::dyn_cast<TransposedConvolutionOp>(any))
      replace(transposed, transposed, transposed.getWeight(), transposed.getY());
  }
}

} // namespace ingot::passes
