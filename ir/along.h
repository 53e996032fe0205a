// The ops of ods/along.td.
#pragma once

#include "ir/builder.h"

#define GET_OP_CLASSES
#include "ir/ods/along.h.inc"

namespace ingot::ir {

/// What leaves any element as it is. For `replace` there is none, and it is 0.
double identityOf(Combiner combiner, Type element);

/// The indices that a gather_along or an argmax_along has for each element of its result.
inline int64_t tapsOf(Operation* op) {
  return countOf(op->getOperand(1)) / countOf(op->getResult(0));
}

/// The fields of either op.
struct Lookup {
  explicit Lookup(Operation* op)
      : table(op->getOperand(0)), indices(op->getOperand(1)),
        weights(op->getNumOperands() > 2 ? op->getOperand(2) : Value()),
        axis(op->getAttrOfType<mlir::IntegerAttr>("axis").getInt()), taps(tapsOf(op)),
        findsGreatest(mlir::isa<ArgmaxAlongOp>(op)) {}

  Value table, indices, weights;
  int64_t axis, taps;
  bool findsGreatest;
};

/// These three build the op without a check of its indices.
Term gatherAlong(Builder& b, Value table, Value indices, int64_t axis);
Term scatterAlong(Builder& b, Combiner combiner, Value base, Value indices, Value updates,
                  int64_t axis);
Term cumulate(Builder& b, Combiner combiner, Value x, int64_t axis, bool reverse = false,
              Value decay = {});

/// Whether each element of x is the latest to set the running extreme, given those `extremes`.
Term setsExtreme(Builder& b, Value x, Value extremes);

} // namespace ingot::ir
