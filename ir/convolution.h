// The ops of ods/convolution.td.
#pragma once

#include "ir/builder.h"

#define GET_OP_CLASSES
#include "ir/ods/convolution.h.inc"

namespace ingot::ir {

/// The attributes that a convolution shares with its derivatives.
struct Geometry {
  template <class Op> static Geometry of(Op op) {
    return {Dims(op.getStrides()), Dims(op.getDilations()), Dims(op.getPadding()),
            static_cast<int64_t>(op.getGroups())};
  }

  template <class Op, class... Operands>
  Term apply(Builder& b, Type result, Operands... operands) const {
    return b.apply<Op>(result, operands..., strides, dilations, padding, groups);
  }

  Dims strides;
  Dims dilations;
  Dims padding;
  int64_t groups = 1;
};

inline bool isConvolution(Operation* op) {
  return mlir::isa<ConvolutionOp, TransposedConvolutionOp, FilterGradientOp>(op);
}

/// The sizes between the batch and the channels.
inline ArrayRef<int64_t> spatialOf(Value x) { return shapeOf(x).drop_front().drop_back(); }

} // namespace ingot::ir
