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

/// Whether some point needs the result of a reduction, as in a softmax.
bool sweepsAgain(const Kernel& kernel) {
  Values perPoint = valuesOf(kernel.pointStores());
  perPoint.append(inputsOf(kernel.reductions));
  return llvm::any_of(perPoint, [&](mlir::Value value) {
    return llvm::any_of(kernel.leavesBehind(value), [&](mlir::BlockArgument leaf) {
      return kernel.leafOf(leaf).kind == Leaf::Kind::given;
    });
  });
}

/// The sums to keep in registers: those of short rows, which would wait for each other in memory;
/// those that share loads, as the taps of a filter's gradient do; and those that points need.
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
  if (lines[last] > 2 * target.lanes) {
    const int64_t columns = std::clamp<int64_t>(most, 1, kSumsAtOnce) * target.lanes;
    return sweepsAgain(kernel) ? std::optional(Block{.inner = {{last, columns}}}) : std::nullopt;
  }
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
  const bool storesAfterwards = sweepsAgain(kernel);
  auto reduce = [&](const Vals& corner, const Block& own) {
    const int64_t vectors = own.vectors(k.lanes);
    llvm::SmallVector<std::pair<mlir::Value, Vals>> totals;
    auto pointsAt = [&](Val row) {
      BlockEvaluator points(k, shared.at(corner).at(*kernel.axis, row), own);
      for (const auto& [result, total] : totals)
        points.give(result, total);
      return points;
    };
    for (const std::vector<Reduction>& sweep : kernel.sweeps()) {
      Vals sums;
      for (const Reduction& reduction : sweep)
        sums.append(vectors, identityOf(k, reduction));
      sums = k.fold(0, rows, 1, sums, [&](Val row, const Vals& partial) {
        BlockEvaluator points = pointsAt(row);
        Vals next;
        for (const Reduction& reduction : sweep)
          for (const Val term : points[reduction.input])
            next.push_back(combine(reduction.reducer, partial[next.size()], term));
        if (!storesAfterwards)
          points.store(kernel.pointStores());
        return next;
      });
      for (auto [i, reduction] : llvm::enumerate(sweep))
        totals.emplace_back(reduction.result, llvm::ArrayRef(sums).slice(i * vectors, vectors));
    }
    if (storesAfterwards)
      k.forRange(0, rows, 1, [&](Val row) { pointsAt(row).store(kernel.pointStores()); });
    pointsAt(k.index(0)).store(kernel.lineStores());
  };
  // Blocks side by side share cache lines, or at least pages, so they share a task.
  const int64_t abreast =
      Blocks{std::min(lines.back(), kTaskColumns), block.inner.back().count}.count();
  return forBlocks(k, lines, block, std::max(kTaskElements / (rows * block.points()), abreast),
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
