#include "ir/interpreter/array.h"
#include "ir/ops.h"

namespace ingot::ir {
namespace {

/// The operand has `operandParts` equal parts, and the result `resultParts` of that length.
mlir::LogicalResult verifyParts(Operation* op, int64_t operandParts, int64_t resultParts) {
  const Value x = op->getOperand(0);
  const Value result = op->getResult(0);
  if (countOf(x) % operandParts != 0 || countOf(x) / operandParts * resultParts != countOf(result))
    return op->emitOpError() << "cannot give " << describe(shapeOf(result)) << " from "
                             << describe(shapeOf(x)) << " among "
                             << mlir::cast<Collective>(op).group().size << " ranks";
  return mlir::success();
}

} // namespace

mlir::LogicalResult AllGatherOp::verify() { return verifyParts(*this, 1, getSize()); }
mlir::LogicalResult AllToAllOp::verify() { return verifyParts(*this, getSize(), getSize()); }
mlir::LogicalResult ReduceScatterOp::verify() { return verifyParts(*this, getSize(), 1); }
mlir::LogicalResult AllReduceOp::verify() { return verifyParts(*this, 1, 1); }

void IngotDialect::addCollectiveOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ops/collectives.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ops/collectives.cpp.inc"
