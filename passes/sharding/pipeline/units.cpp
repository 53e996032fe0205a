#include "passes/sharding/pipeline/units.h"

namespace ingot::passes::pipeline {

Units::Units(Function entry) : scans_(entry.front()) {
  scans_.arrange(entry.front());
  for (Operation* op : scans_.order()) {
    size_t position = units_.size();
    if (mlir::isa<StackOp, LastOp>(op))
      position = of(op->getOperand(0));
    else if (mlir::isa<EndScanOp>(op) || (scans_.loopOf(op) && !mlir::isa<ScanOp>(op)))
      --position;
    else
      units_.emplace_back();
    positions_[op] = position;
    units_[position].ops.push_back(op);
    for (mlir::OpOperand& use : op->getOpOperands())
      if (!use.get().getDefiningOp() || of(use.get()) != position)
        units_[position].uses.push_back(&use);
  }
}

void refuseToSend(Value value) {
  mlir::emitError(value.getLoc(), "a pipeline cannot run this scan and one that reads its steps on "
                                  "different stages; use fewer stages or chunks");
}

} // namespace ingot::passes::pipeline
