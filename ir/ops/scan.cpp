#include "ir/scans.h"

namespace ingot::ir {
namespace {

int64_t stepsOf(Value token) {
  if (auto end = token.getDefiningOp<EndScanOp>())
    token = end.getScan();
  auto scan = token.getDefiningOp<ScanOp>();
  return scan ? static_cast<int64_t>(scan.getSteps()) : 0;
}

template <class Producer> mlir::LogicalResult verifyToken(Operation* op) {
  if (!op->getOperand(0).getDefiningOp<Producer>())
    return op->emitOpError() << "needs the result of " << Producer::getOperationName() << " first";
  return mlir::success();
}

} // namespace

mlir::LogicalResult ScanOp::verify() {
  const int64_t steps = stepsOf(*this);
  if (steps < 2 || steps > kMostSteps)
    return emitOpError() << "needs 2 to " << kMostSteps << " steps, not " << steps;
  if (llvm::count_if(getResult().getUsers(), llvm::IsaPred<EndScanOp>) != 1)
    return emitOpError("needs one end_scan");
  for (const Value earlier : getAfter())
    if (!earlier.getDefiningOp<EndScanOp>() || stepsOf(earlier) != steps)
      return emitOpError() << "can only follow the ends of loops of " << steps << " steps";
  return mlir::success();
}

// Fusion drops a reshape before an unstack or a stack, so only the elements are counted.
mlir::LogicalResult UnstackOp::verify() {
  const int64_t rows = countOf(getRows()) / countOf(*this);
  if (elementOf(getRows()) != elementOf(*this) || countOf(getRows()) % countOf(*this) != 0 ||
      std::cmp_greater(getFirst(), rows) ||
      static_cast<int64_t>(getFirst()) + stepsOf(getScan()) > rows)
    return emitOpError() << "cannot take " << stepsOf(getScan()) << " of " << getType()
                         << " from row " << getFirst() << " of " << getRows().getType();
  return verifyToken<ScanOp>(*this);
}

Value CarryOp::next() {
  if (EndScanOp end = endOf(getScan()))
    for (auto [carry, next] : llvm::zip(end.getCarries(), end.getNexts()))
      if (carry == getResult())
        return next;
  return {};
}

mlir::LogicalResult CarryOp::verify() {
  return next() ? verifyToken<ScanOp>(*this) : emitOpError("needs a next value from its end_scan");
}

mlir::LogicalResult EndScanOp::verify() {
  for (auto [value, next] : llvm::zip(getCarries(), getNexts())) {
    auto carry = value.getDefiningOp<CarryOp>();
    if (!carry || carry.getScan() != getScan() || next.getType() != value.getType())
      return emitOpError("needs carries of its own loop, each with a next value of its type");
  }
  return verifyToken<ScanOp>(*this);
}

mlir::LogicalResult StackOp::verify() {
  if (elementOf(getValue()) != elementOf(*this) ||
      countOf(*this) != stepsOf(getEnd()) * countOf(getValue()))
    return emitOpError() << "cannot make " << getType() << " from " << stepsOf(getEnd()) << " of "
                         << getValue().getType();
  return verifyToken<EndScanOp>(*this);
}

mlir::LogicalResult LastOp::verify() {
  auto end = getEnd().getDefiningOp<EndScanOp>();
  if (!end || !llvm::is_contained(end.getCarries(), getCarry()))
    return emitOpError("needs an end_scan and one of its carries");
  return mlir::success();
}

void IngotDialect::addScanOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/scan.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/scan.cpp.inc"
