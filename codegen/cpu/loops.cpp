// Plain loops, with the lanes along the last axis, and what the reductions share with them.

#include "codegen/cpu/loops.h"

#include "codegen/cpu/emitters.h"
#include "codegen/cpu/streaming.h"
#include "codegen/cpu/workload.h"
#include "codegen/kernel/scalar_ops.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

namespace ingot::codegen::cpu {

Blocks rowBlocks(llvm::ArrayRef<int64_t> space) {
  return {ir::product(space.drop_back()), std::max<int64_t>(kTaskElements / space.back(), 1)};
}

void forRows(KernelBuilder& k, Val block, llvm::function_ref<void(Evaluator)> body) {
  const llvm::ArrayRef<int64_t> space = k.kernel.space;
  const Blocks rows = rowBlocks(space);
  Evaluator shared(k);
  shared.hoistStores();
  for (const Reduction& reduction : k.kernel.reductions)
    shared.hoist(reduction.input);
  const Val begin = rows.begin(block);
  k.forRange(begin, rows.end(begin), 1,
             [&](Val row) { body(shared.at(k.unflatten(row, space.drop_back()))); });
}

void forColumns(KernelBuilder& k, Val begin, Val end, int64_t width,
                llvm::function_ref<void(Val, Mask)> body) {
  const int64_t size = k.kernel.space.back();
  if (width > k.lanes && width <= size) {
    const Val length = end - begin;
    const Val rest = length % width;
    const Val wideEnd = end - rest;
    k.withLanes(width, [&] { k.forRange(begin, wideEnd, width, [&](Val i) { body(i, {}); }); });
    if (mlir::isConstantIntValue(mlir::Value(rest), 0))
      return;
    begin = wideEnd;
  }
  k.forVectors(begin, end, size, body);
}

Val identityOf(KernelBuilder& k, const Reduction& reduction) {
  const mlir::Type element = reduction.result.getType();
  return codegen::identityOf(reduction.reducer, element).as(k, k.vectorOf(element));
}

void storeRow(KernelBuilder& k, Evaluator row, Val begin, Val end,
              llvm::function_ref<Val(Val, Mask)> anchor) {
  const Kernel& kernel = k.kernel;
  row.hoistStores();
  forColumns(k, begin, end, Workload(kernel).lanesFor(valuesOf(kernel.stores), k.target),
             [&](Val column, Mask mask) {
               Evaluator point = row.along(std::ssize(kernel.space) - 1, column, mask);
               if (anchor)
                 point.give(kernel.anchorResult, anchor(column, mask));
               point.store(kernel.stores);
             });
}

int64_t emitLoop(KernelBuilder& k) {
  const Blocks rows = rowBlocks(k.kernel.space);
  const Blocks columns = {k.kernel.space.back(), kTaskElements};
  const Vals task = k.unflatten(k.task(), {rows.count(), columns.count()});
  const Val begin = columns.begin(task[1]);
  const auto storeRows = [&] {
    forRows(k, task[0],
            [&](Evaluator row) { storeRow(k, std::move(row), begin, columns.end(begin)); });
  };
  if (streamsResults(k.kernel, k.target))
    k.withStreaming(storeRows);
  else
    storeRows();
  return rows.count() * columns.count();
}

} // namespace ingot::codegen::cpu
