// Pads the rows that a loop reads and writes in place, where the device needs every step's operands
// to be aligned like the first step's.
//
//   %x = ingot.unstack %s, %xs : [300, 5] -> [5]   =>   %padded = ingot.concat %xs, %zeros
//                                                       %row = ingot.unstack %s, %padded : [64]
//                                                       %x = ingot.slice %row : [5]

#include "ir/transforms/sliding.h"
#include "ir/transforms/step_sums.h"
#include "passes/passes.h"

namespace ingot::passes {

void alignSteps(mlir::ModuleOp module) {
  const int64_t alignment = Target::of(module).stepAlignment;
  const auto paddingOf = [&](Value row) {
    return (alignment - (bytesOf(row) % alignment)) % alignment / bytesOf(elementOf(row));
  };
  const auto replace = [](Builder& b, Operation* op, Value padded, int64_t count) {
    const Value value = b.slice(padded, rankOf(padded) - 1, 0, count);
    op->getResult(0).replaceAllUsesWith(b.reshape(value, shapeOf(op->getResult(0))));
    op->erase();
  };
  for (UnstackOp op : collect<UnstackOp>(module)) {
    if (const int64_t padding = paddingOf(op); padding > 0) {
      Builder b = Builder::before(op);
      const Value rows = b.reshape(op.getRows(), {shapeOf(op.getRows()).front(), countOf(op)});
      replace(b, op, unstack(b, op.getScan(), pad(b, rows, 1, 0, padding)), countOf(op));
    }
  }
  for (StackOp op : collect<StackOp>(module)) {
    if (const int64_t padding = paddingOf(op.getValue()); padding > 0) {
      Builder b = Builder::before(op);
      const int64_t count = countOf(op.getValue());
      const Value row = pad(b, b.reshape(op.getValue(), {count}), 0, 0, padding);
      replace(b, op, stack(b, op.getEnd(), row), count);
    }
  }
}

} // namespace ingot::passes
