// Reductions along an outer axis, with the lanes along the last.

#include "codegen/cpu/block.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/lookahead.h"
#include "codegen/cpu/loops.h"
#include "codegen/cpu/workload.h"
#include "codegen/kernel/scalar_ops.h"

namespace ingot::codegen::cpu {
namespace {

/// The widest stretch of columns that one task takes; its sums stay in L1.
constexpr int64_t kTaskColumns = 1024;
/// Enough sums for their additions to overlap.
constexpr int64_t kSumsAtOnce = 4;

/// The sums to keep in registers: those of short rows, which would wait for each other in memory,
/// or those that share loads, as the taps of a filter's gradient do.
std::optional<Block> blockOfSums(const Kernel& kernel, llvm::ArrayRef<int64_t> lines,
                                 const Target& target) {
  const int64_t last = std::ssize(lines) - 1;
  const int64_t most = std::min<int64_t>(mostVectorsOf(kernel),
                                         target.registers / 2 / std::ssize(kernel.reductions));
  Block taps = {.inner = {{last, target.lanes}}};
  for (int64_t axis = last - 1; axis > *kernel.axis && sharedLoads(kernel, axis) > 0 &&
                                taps.vectors(target.lanes) * lines[axis] <= most;
       --axis)
    taps.outer.insert(taps.outer.begin(), {axis, lines[axis]});
  if (!taps.outer.empty() && lines[last] >= target.lanes)
    return taps;
  if (lines[last] > 2 * target.lanes)
    return std::nullopt;
  Block block = {.inner = {{last, lines[last]}}};
  const int64_t room = std::min(most, kSumsAtOnce) / block.vectors(target.lanes);
  for (int64_t axis = last - 1; axis >= 0 && block.outer.empty(); --axis)
    if (lines[axis] > 1 && room > 1)
      block.outer.push_back({axis, std::min(lines[axis], room)});
  return block;
}

int64_t reduceInRegisters(KernelBuilder& k, llvm::ArrayRef<int64_t> lines, const Block& block) {
  const Kernel& kernel = k.kernel;
  const int64_t rows = kernel.space[*kernel.axis];
  Evaluator shared(k);
  shared.hoistStores();
  auto reduce = [&](const Vals& corner, const Block& own) {
    const int64_t vectors = own.vectors(k.lanes);
    Vals sums;
    for (const Reduction& reduction : kernel.reductions)
      sums.append(vectors, identityOf(k, reduction));
    sums = k.fold(0, rows, 1, sums, [&](Val row, Vals partial) {
      BlockEvaluator points(k, shared.at(corner).at(*kernel.axis, row), own);
      Val* sum = partial.begin();
      for (const Reduction& reduction : kernel.reductions)
        for (const Val term : points[reduction.input]) {
          *sum = combine(reduction.reducer, *sum, term);
          ++sum;
        }
      points.store(kernel.pointStores());
      return partial;
    });
    BlockEvaluator totals(k, shared.at(corner), own);
    for (auto [i, reduction] : llvm::enumerate(kernel.reductions))
      totals.give(reduction.result, Vals(llvm::ArrayRef(sums).slice(i * vectors, vectors)));
    totals.store(kernel.lineStores());
  };
  // Blocks side by side share cache lines, or at least pages, so they share a task.
  const int64_t abreast = llvm::divideCeilSigned(std::min(lines.back(), kTaskColumns), k.lanes);
  const int64_t blocks = kTaskElements / (rows * block.points());
  return forBlocks(k, lines, block, lines.back() > 2 * k.lanes ? std::max(blocks, abreast) : blocks,
                   reduce);
}

} // namespace

// A task adds the rows of a stretch of columns one after another, so it reads memory in order.
int64_t emitColumnReduction(KernelBuilder& k) {
  const Kernel& kernel = k.kernel;
  const int64_t axis = *kernel.axis;
  const int64_t last = std::ssize(kernel.space) - 1;
  const int64_t size = kernel.space.back();
  ir::Dims tasks = kernel.space;
  tasks[axis] = 1;
  if (const std::optional<Block> block = blockOfSums(kernel, tasks, k.target))
    return reduceInRegisters(k, tasks, *block);
  tasks[last] = 1;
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
