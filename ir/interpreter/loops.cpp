#include "ir/interpreter/loops.h"

namespace ingot::ir {

void LoopRunner::run(Operation& op, Frame& frame, const OpObserver& observer) {
  Array result(shapeOf(op.getResult(0)));
  if (auto last = mlir::dyn_cast<LastOp>(op)) {
    result = carried_.at(last.getCarry());
  } else if (auto stack = mlir::dyn_cast<StackOp>(op)) {
    result.elements.clear();
    for (const int64_t position : llvm::seq(scans_.loopEndedBy(stack.getEnd()).steps())) {
      recall(stack, position, frame);
      llvm::append_range(result.elements, frame[stack.getValue()].elements);
    }
  } else {
    const Loop& loop = scans_.loopEndedBy(op.getResult(0));
    frame.set(ScanOp(loop.scan), result);
    for (const int64_t step : llvm::seq(loop.steps()))
      runStep(loop, loop.isReverse() ? loop.steps() - 1 - step : step, frame, observer);
  }
  frame.set(op.getResult(0), std::move(result));
}

void LoopRunner::runStep(const Loop& loop, int64_t position, Frame& frame,
                         const OpObserver& observer) {
  for (Operation* op : loop.body) {
    recall(op, position, frame);
    if (auto row = mlir::dyn_cast<UnstackOp>(op)) {
      Array own(shapeOf(row));
      const size_t count = own.elements.size();
      own.elements =
          ArrayRef(frame[row.getRows()].elements).slice((row.getFirst() + position) * count, count);
      frame.set(row, std::move(own));
    } else if (auto carry = mlir::dyn_cast<CarryOp>(op)) {
      frame.set(carry, carried_.lookup_or(carry, frame[carry.getInitial()]));
    } else {
      evaluate(*op, frame, observer);
    }
    for (const Value result : op->getResults()) {
      Arrays& all = history_[result];
      all.resize(loop.steps());
      all[position] = frame[result];
    }
  }
  EndScanOp end = loop.end;
  recall(end, position, frame);
  for (auto [carry, next] : llvm::zip(end.getCarries(), end.getNexts()))
    carried_[carry] = frame[next];
}

void LoopRunner::recall(Operation* user, int64_t position, Frame& frame) const {
  for (const Value operand : user->getOperands())
    if (const auto known = history_.find(operand); known != history_.end())
      frame.set(operand, known->second[position]);
}

} // namespace ingot::ir
