#include "ir/analysis/indexing.h"
#include "ir/memory_space.h"

namespace ingot::ir {
namespace {

mlir::LogicalResult verifyState(Operation* op, mlir::SymbolTableCollection& symbols,
                                mlir::FlatSymbolRefAttr name, Type type) {
  auto state = symbols.lookupNearestSymbolFrom<StateOp>(op, name);
  if (!state)
    return op->emitOpError() << "names " << name << ", which is no state";
  if (state.getType() != type)
    return op->emitOpError() << "has " << type << ", but " << name << " is " << state.getType();
  return placeOf(op) == placeOf(state) ? mlir::success() : refuseOtherSpace(op, state.getLoc());
}

} // namespace

mlir::LogicalResult ReadOp::verifySymbolUses(mlir::SymbolTableCollection& symbolTable) {
  return verifyState(*this, symbolTable, getStateAttr(), getType());
}

mlir::LogicalResult WriteOp::verifySymbolUses(mlir::SymbolTableCollection& symbolTable) {
  return verifyState(*this, symbolTable, getStateAttr(), getValue().getType());
}

mlir::LogicalResult AccumulateOp::verifySymbolUses(mlir::SymbolTableCollection& symbolTable) {
  return verifyState(*this, symbolTable, getStateAttr(), getValue().getType());
}

mlir::OperandRange FusionOp::yielded() { return getBody()->back().getOperands(); }

mlir::LogicalResult FusionOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()) ||
      !llvm::equal(yielded().getTypes(), getResultTypes()))
    return emitOpError() << "needs a region that takes its operands and yields its results";
  const bool reduces = getKind() == FusionKind::row || getKind() == FusionKind::column;
  if (reduces != getAxis().has_value() || (reduces && *getAxis() >= getSpace().size()))
    return emitOpError() << "needs an axis of " << describe(getSpace())
                         << " if and only if it is a row or column fusion";
  if (getKind() == FusionKind::attention)
    return mlir::success();
  for (Value result : getResults())
    if (!placeIn(result, getSpace(), getAxis()))
      return emitOpError() << "cannot give " << describe(shapeOf(result)) << " from the space "
                           << describe(getSpace());
  return mlir::success();
}

void IngotDialect::addStructureOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/structure.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/structure.cpp.inc"
