// The update of a slice at a run-time position. In place it visits the rows of the slice, and
// otherwise all rows of the result.

#include "codegen/cpu/emitters.h"

namespace ingot::codegen::cpu {

int64_t emitUpdate(KernelBuilder& k) {
  const Kernel& kernel = k.kernel;
  auto update = mlir::cast<ir::UpdateSliceOp>(kernel.anchor);
  const int64_t axis = ir::rankOf(update.getStarts());
  const llvm::ArrayRef<int64_t> slice = ir::shapeOf(update.getValues());
  const llvm::ArrayRef<int64_t> visited = kernel.updatesInPlace ? slice : ir::shapeOf(update);
  // A slice of the last axis is copied element by element, as rows of one.
  const bool hasRows = axis + 1 < std::ssize(visited);
  const llvm::ArrayRef<int64_t> outer = visited.drop_back(hasRows ? 1 : 0);
  const int64_t width = hasRows ? visited.back() : 1;

  const auto copyRow = [&](mlir::Value operand, const Vals& from, const Vals& to) {
    k.forVectors(k.index(0), k.index(width), width, [&](Val column, Mask mask) {
      const auto at = [&](const Vals& row) {
        return hasRows ? Evaluator(k).at(row).along(std::ssize(row), column, mask)
                       : Evaluator(k).at(row);
      };
      Evaluator target = at(to);
      target.give(kernel.anchorResult, at(from)[kernel.input(operand)]);
      target.store(kernel.stores);
    });
  };

  const Blocks rows = {ir::product(outer), std::max<int64_t>(kTaskElements / width, 1)};
  const Val begin = rows.begin(k.task());
  k.forRange(begin, rows.end(begin), 1, [&](Val row) {
    Vals inSlice = k.unflatten(row, outer);
    Vals inResult = inSlice;
    const Val start = resize(
        k.firstLane(Evaluator(k).at(inSlice)[kernel.input(update.getStarts())]), k.getI64Type());
    const Val moved = kernel.updatesInPlace ? inResult[axis] = inSlice[axis] + start
                                            : inSlice[axis] = inResult[axis] - start;
    const Val isAfterFirst = moved >= 0;
    const Val isInside =
        isAfterFirst & (moved < (kernel.updatesInPlace ? kernel.space[axis] : slice[axis]));
    k.when(
        isInside, [&] { copyRow(update.getValues(), inSlice, inResult); },
        [&] {
          if (!kernel.updatesInPlace)
            copyRow(update.getBase(), inResult, inResult);
        });
  });
  return rows.count();
}

} // namespace ingot::codegen::cpu
