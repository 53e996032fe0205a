#include "ir/interpreter/array.h"
#include "ir/sharding.h"

namespace ingot::ir {
namespace {

/// All ranks run one entry point, which has no branches. So they issue matching collectives if each
/// stands in the entry point itself, and its groups are whole.
mlir::LogicalResult verifyMatches(Collective op) {
  if (!mlir::isa<Function>(op->getParentOp()))
    return op.emitOpError("must stand in an entry point itself, where every rank runs it once");
  const int64_t ranks = Sharding::of(op->getParentOfType<mlir::ModuleOp>()).ranks;
  const auto [stride, size] = op.group();
  if (ranks % stride != 0 || ranks / stride % size != 0)
    return op.emitOpError() << "would wait for ranks that do not exist: groups of " << size
                            << " at a stride of " << stride << " do not divide " << ranks;
  return mlir::success();
}

/// The operand has `operandParts` equal parts, and the result `resultParts` of that length.
mlir::LogicalResult verifyParts(Operation* op, int64_t operandParts, int64_t resultParts) {
  const Value x = op->getOperand(0);
  const Value result = op->getResult(0);
  if (countOf(x) % operandParts != 0 || countOf(x) / operandParts * resultParts != countOf(result))
    return op->emitOpError() << "cannot give " << describe(shapeOf(result)) << " from "
                             << describe(shapeOf(x)) << " among "
                             << mlir::cast<Collective>(op).group().size << " ranks";
  return verifyMatches(mlir::cast<Collective>(op));
}

} // namespace

mlir::LogicalResult AllGatherOp::verify() { return verifyParts(*this, 1, getSize()); }
mlir::LogicalResult AllToAllOp::verify() { return verifyParts(*this, getSize(), getSize()); }
mlir::LogicalResult ReduceScatterOp::verify() { return verifyParts(*this, getSize(), 1); }
mlir::LogicalResult AllReduceOp::verify() { return verifyParts(*this, 1, 1); }

void IngotDialect::addCollectiveOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/collectives.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/collectives.cpp.inc"
