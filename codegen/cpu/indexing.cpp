// Kernels that follow indices: gather and scatter-add, each with whatever is fused behind it.

#include "codegen/cpu/emitters.h"

namespace ingot::codegen::cpu {
namespace {

/// The sums that one task of a scatter holds. Every task reads all indices, so tasks are large.
constexpr int64_t kScatterElements = 65536;

Val indexAt(KernelBuilder& k, mlir::Value indices, Val position) {
  return resize(k.firstLane(Evaluator(k).at(0, position)[k.kernel.input(indices)]), k.getI64Type());
}

} // namespace

int64_t emitGather(KernelBuilder& k) {
  auto gather = mlir::cast<ir::GatherOp>(k.kernel.anchor);
  const int64_t width = k.kernel.space[1];
  const Blocks rows = {k.kernel.space[0], std::max<int64_t>(kTaskElements / width, 1)};
  Evaluator shared(k);
  shared.hoistStores();
  const Val begin = rows.begin(k.task());
  k.forRange(begin, rows.end(begin), 1, [&](Val row) {
    const Val wanted = indexAt(k, gather.getIndices(), row);
    const Val index = atMost(atLeast(wanted, 0), ir::shapeOf(gather.getTable())[0] - 1);
    storeRow(k, shared.at(0, row), k.index(0), k.index(width), [&](Val column, Mask mask) {
      return Evaluator(k).at(0, index).along(1, column, mask)[k.kernel.input(gather.getTable())];
    });
  });
  return rows.count();
}

// A task owns rows of the result and adds the updates that name them, in order: no atomics.
int64_t emitScatter(KernelBuilder& k) {
  auto scatter = mlir::cast<ir::ScatterAddOp>(k.kernel.anchor);
  const int64_t height = k.kernel.space[0];
  const int64_t width = k.kernel.space[1];
  const int64_t pitch = llvm::alignTo(width, k.lanes);
  const int64_t evenShare = llvm::divideCeil(height, 4 * k.target.cores);
  const Blocks rows = {height, std::clamp<int64_t>(kScatterElements / pitch, 1, evenShare)};
  const Val begin = rows.begin(k.task());
  const Val end = rows.end(begin);
  const Pointer sums = k.scratch(rows.block * pitch);
  auto sumAt = [&](Val row, Val column) { return sums + ((row - begin) * pitch + column); };
  auto forColumns = [&](mlir::Value operand, Val row, llvm::function_ref<void(Val, Val)> body) {
    k.forVectors(k.index(0), k.index(width), width, [&](Val column, Mask mask) {
      body(column, Evaluator(k).at(0, row).along(1, column, mask)[k.kernel.input(operand)]);
    });
  };

  k.forRange(begin, end, 1, [&](Val row) {
    forColumns(scatter.getBase(), row,
               [&](Val column, Val base) { k.store(sumAt(row, column), base); });
  });
  k.forRange(0, ir::countOf(scatter.getIndices()), 1, [&](Val update) {
    const Val row = indexAt(k, scatter.getIndices(), update);
    const Val notBefore = row >= begin;
    k.when(notBefore & (row < end), [&] {
      forColumns(scatter.getUpdates(), update, [&](Val column, Val term) {
        const Pointer sum = sumAt(row, column);
        k.store(sum, k.load(sum) + term);
      });
    });
  });
  Evaluator shared(k);
  shared.hoistStores();
  k.forRange(begin, end, 1, [&](Val row) {
    storeRow(k, shared.at(0, row), k.index(0), k.index(width),
             [&](Val column, Mask) { return k.load(sumAt(row, column)); });
  });
  return rows.count();
}

} // namespace ingot::codegen::cpu
