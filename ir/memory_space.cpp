#include "ir/memory_space.h"

namespace ingot::ir {

Place placeOf(Operation* op) { return op->getDiscardableAttr(kHost) ? Place::host : Place::device; }

Place placeOf(Value value) {
  Operation* op = value.getDefiningOp();
  return op ? placeOf(op) : Place::device;
}

void setPlace(Operation* op, Place place) {
  if (place == Place::host)
    kHost.set(op);
  else
    op->removeDiscardableAttr(kHost);
}

mlir::LogicalResult refuseOtherSpace(Operation* op, mlir::Location other) {
  return op->emitOpError("disagrees on '" + kHost + "' with what it uses").attachNote(other)
         << "that is defined here";
}

Term transfer(Builder& b, Value x) {
  auto op = b.make<TransferOp>(x.getType(), x);
  setPlace(op, placeOf(x) == Place::host ? Place::device : Place::host);
  return b(op);
}

} // namespace ingot::ir
