// Reductions along an outer axis, with the lanes along the last.

#include "codegen/cpu/emitters.h"
#include "codegen/cpu/lookahead.h"
#include "codegen/cpu/loops.h"
#include "codegen/cpu/workload.h"
#include "codegen/kernel/scalar_ops.h"

namespace ingot::codegen::cpu {
namespace {

/// The widest stretch of columns that one task takes; its sums stay in L1.
constexpr int64_t kTaskColumns = 1024;

} // namespace

// A task adds the rows of a stretch of columns one after another, so it reads memory in order.
int64_t emitColumnReduction(KernelBuilder& k) {
  const Kernel& kernel = k.kernel;
  const int64_t axis = *kernel.axis;
  const int64_t last = std::ssize(kernel.space) - 1;
  const int64_t size = kernel.space.back();
  ir::Dims tasks = kernel.space;
  tasks[axis] = tasks[last] = 1;
  const int64_t pieces = std::max(
      llvm::divideCeilSigned(size, kTaskColumns),
      std::min(k.target.cores / ir::product(tasks), size * kernel.space[axis] / kTaskElements));
  const Blocks columns = {
      size, static_cast<int64_t>(llvm::alignTo(llvm::divideCeil(size, pieces), k.lanes))};
  tasks[last] = columns.count();

  const Vals task = k.unflatten(k.task(), tasks);
  const Val begin = columns.begin(task[last]);
  auto forOwnColumns = [&](llvm::function_ref<void(Val, Mask)> body) {
    k.forVectors(begin, columns.end(begin), size, body);
  };
  Evaluator shared(k);
  for (int64_t other = 0; other < last; ++other)
    if (other != axis)
      shared = shared.at(other, task[other]);
  shared.hoistStores();

  llvm::SmallVector<Pointer> sums; // Indexed by column.
  for (const Reduction& reduction : kernel.reductions) {
    shared.hoist(reduction.input);
    sums.push_back({(k.scratch(columns.block) + -begin).address, reduction.result.getType()});
    forOwnColumns(
        [&](Val column, Mask) { k.store(sums.back() + column, identityOf(k, reduction)); });
  }
  Values perPoint = valuesOf(kernel.pointStores());
  perPoint.append(inputsOf(kernel.reductions));
  const int64_t width = Workload(kernel).lanesFor(perPoint, k.target);
  const Lookahead lookahead(k, axis, columns.block);
  k.forRange(0, kernel.space[axis], 1, [&](Val index) {
    Evaluator row = shared.at(axis, index);
    row.hoistStores();
    for (const Reduction& reduction : kernel.reductions)
      row.hoist(reduction.input);
    forColumns(k, begin, columns.end(begin), width, [&](Val column, Mask mask) {
      Evaluator point = row.along(last, column, mask);
      lookahead.issue(point);
      for (auto [reduction, sum] : llvm::zip(kernel.reductions, sums)) {
        const Val term = point[reduction.input];
        k.store(sum + column, combine(reduction.reducer, k.load(sum + column), term));
      }
      point.store(kernel.pointStores());
    });
  });
  forOwnColumns([&](Val column, Mask mask) {
    Evaluator line = shared.along(last, column, mask);
    for (auto [reduction, sum] : llvm::zip(kernel.reductions, sums))
      line.give(reduction.result, k.load(sum + column));
    line.store(kernel.lineStores());
  });
  return ir::product(tasks);
}

} // namespace ingot::codegen::cpu
