#include "ir/memory_space.h"

namespace ingot::ir {

mlir::LogicalResult TransferOp::verify() {
  if (placeOf(getX()) == placeOf(getResult()))
    return emitOpError("needs an operand in the other memory space").attachNote(getX().getLoc())
           << "the operand comes from here";
  if (countOf(getX()) != countOf(getResult()))
    return emitOpError() << "cannot give " << describe(shapeOf(getResult())) << " from "
                         << describe(shapeOf(getX()));
  return mlir::success();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/transfer.cpp.inc"
