#include "ir/builder.h"
#include "ir/interpreter/array.h"

namespace ingot::ir {

mlir::LogicalResult ReduceOp::verify() {
  Dims shape(shapeOf(getX()));
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= previous || axis >= std::ssize(shape))
      return emitOpError() << "needs ascending axes of " << describe(shapeOf(getX())) << ", not "
                           << describe(getAxes());
    shape[axis] = 1;
    previous = axis;
  }
  if (ArrayRef(shape) != shapeOf(*this))
    return emitOpError() << "gives " << describe(shape) << ", not " << describe(shapeOf(*this));
  return mlir::success();
}

DimensionRule ReduceOp::dimensionRule() {
  DimensionRule rule = DimensionRule::elementwise(*this);
  for (int64_t axis : getAxes())
    rule.results.front()[axis] = DimensionRule::kAlone;
  return rule;
}

Gradients ReduceOp::derive(Builder& b, Term g) {
  const ArrayRef<int64_t> shape = shapeOf(getX());
  if (getReducer() == Reducer::sum)
    return {b.broadcast(g, shape)};
  // The elements that tie for the extreme share its gradient.
  const Value extreme = b.compare(Comparison::eq, getX(), getResult());
  const Value ties = b.reduce(Reducer::sum, b.cast(extreme, b.getF32Type()), getAxes());
  return {b.onlyWhere(extreme, b.broadcast(g / ties, shape))};
}

mlir::LogicalResult BlockSumsOp::verify() {
  const auto block = static_cast<int64_t>(getBlock());
  if (block < 1 || shapeOf(*this) != ArrayRef(llvm::divideCeilSigned(countOf(getX()), block)))
    return emitOpError() << "cannot give " << describe(shapeOf(*this)) << " from "
                         << describe(shapeOf(getX())) << " in blocks of " << block;
  return mlir::success();
}

DimensionRule BlockSumsOp::dimensionRule() {
  return DimensionRule::parse(std::string(rankOf(getX()), '.') + "->.");
}

Gradients BlockSumsOp::derive(Builder& /*b*/, Term /*g*/) { return refuseSecondDerivative(*this); }

mlir::LogicalResult MatmulOp::verify() {
  if (rankOf(*this) < 2)
    return emitOpError() << "needs matrices, not " << describe(shapeOf(*this));
  return mlir::success();
}

DimensionRule MatmulOp::dimensionRule() {
  return DimensionRule::parse(getBias() ? "*mk,*kn,n->*mn" : "*mk,*kn->*mn",
                              static_cast<int>(rankOf(*this)) - 2);
}

Gradients MatmulOp::derive(Builder& b, Term g) {
  Gradients gradients(getNumOperands());
  if (getBias()) {
    const auto rows = llvm::to_vector(llvm::seq(rankOf(g) - 1));
    gradients[2] = b.reshape(b.reduce(Reducer::sum, g, rows), shapeOf(getBias()));
  }
  // The left gradient goes last: the rest of the backward pass finds it still in the cache.
  gradients[1] = b.matmul(b.transpose(getLhs()), g);
  gradients[0] = b.matmul(g, b.transpose(getRhs()));
  return gradients;
}

void IngotDialect::addContractionOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/contraction.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/contraction.cpp.inc"
