// Kernels that sweep their space once or a few times: plain loops, and row and column reductions.
// The lanes run along the last axis.

#include "codegen/cpu/emitters.h"
#include "codegen/kernel/scalar_ops.h"

namespace ingot::codegen::cpu {
namespace {

/// The widest stretch of columns that one task of a column reduction takes; its sums stay in L1.
constexpr int64_t kTaskColumns = 1024;

Blocks rowBlocks(llvm::ArrayRef<int64_t> space) {
  return {ir::product(space.drop_back()), std::max<int64_t>(kTaskElements / space.back(), 1)};
}

/// Runs `body` for each row of one block, with what all rows share already computed.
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

Val identity(KernelBuilder& k, const Reduction& reduction) {
  const mlir::Type element = reduction.result.getType();
  return identityOf(reduction.reducer, element).as(k, k.vectorOf(element));
}

/// Combines the kRowSums lanes of `parts`, and gives the result in every lane.
Val combineLanes(KernelBuilder& k, ir::Reducer reducer, Vals parts) {
  for (size_t half = parts.size() / 2; half > 0; half /= 2)
    for (size_t i = 0; i < half; ++i)
      parts[i] = combine(reducer, parts[i], parts[i + half]);
  Val total = parts.front();
  for (int64_t half = k.lanes / 2; half > 0; half /= 2)
    total = combine(reducer, total, k.shuffle(total, total, [&](int64_t i) { return i ^ half; }));
  return k.shuffle(total, total, [](int64_t) { return 0; });
}

/// Sweeps the row once, and gives `row` the results.
void reduceRow(KernelBuilder& k, Evaluator& row, llvm::ArrayRef<Reduction> reductions) {
  const int64_t axis = *k.kernel.axis;
  const int64_t size = k.kernel.space[axis];
  const int64_t vectors = kRowSums / k.lanes;
  Vals sums; // [reduction][vector]
  for (const Reduction& reduction : reductions) {
    row.hoist(reduction.input);
    sums.append(vectors, identity(k, reduction));
  }
  auto addStretch = [&](Val start, int64_t count, Vals partial) {
    for (int64_t vector = 0; vector * k.lanes < count; ++vector) {
      const int64_t left = count - vector * k.lanes;
      const Mask mask = left < k.lanes ? k.firstLanes(left) : Mask();
      Evaluator point = row.along(axis, start + vector * k.lanes, mask);
      for (auto [i, reduction] : llvm::enumerate(reductions)) {
        Val& sum = partial[i * vectors + vector];
        const Val next = combine(reduction.reducer, sum, point[reduction.input]);
        sum = mask ? select(mask, next, sum) : next;
      }
    }
    return partial;
  };
  const int64_t whole = size / kRowSums * kRowSums;
  sums = k.fold(0, whole, kRowSums, sums, [&](Val start, const Vals& partial) {
    return addStretch(start, kRowSums, partial);
  });
  sums = addStretch(k.index(whole), size - whole, sums);
  for (auto [i, reduction] : llvm::enumerate(reductions))
    row.give(
        reduction.result,
        combineLanes(k, reduction.reducer, Vals(llvm::ArrayRef(sums).slice(i * vectors, vectors))));
}

} // namespace

void storeRow(KernelBuilder& k, Evaluator row, Val begin, Val end,
              llvm::function_ref<Val(Val, Mask)> anchor) {
  const Kernel& kernel = k.kernel;
  row.hoistStores();
  k.forVectors(begin, end, kernel.space.back(), [&](Val column, Mask mask) {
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
  forRows(k, task[0],
          [&](Evaluator row) { storeRow(k, std::move(row), begin, columns.end(begin)); });
  return rows.count() * columns.count();
}

// Each sweep computes what it needs from the operands again; by then the row is in the cache.
int64_t emitRowReduction(KernelBuilder& k) {
  const Kernel& kernel = k.kernel;
  const std::vector<Store> perPoint = kernel.pointStores();
  const int64_t size = kernel.space.back();
  forRows(k, k.task(), [&](Evaluator row) {
    for (const std::vector<Reduction>& sweep : kernel.sweeps())
      reduceRow(k, row, sweep);
    row.hoistStores();
    if (!perPoint.empty())
      k.forVectors(k.index(0), k.index(size), size, [&](Val column, Mask mask) {
        row.along(*kernel.axis, column, mask).store(perPoint);
      });
    row.store(kernel.lineStores());
  });
  return rowBlocks(kernel.space).count();
}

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
  auto forColumns = [&](llvm::function_ref<void(Val, Mask)> body) {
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
    forColumns([&](Val column, Mask) { k.store(sums.back() + column, identity(k, reduction)); });
  }
  k.forRange(0, kernel.space[axis], 1, [&](Val index) {
    Evaluator row = shared.at(axis, index);
    row.hoistStores();
    for (const Reduction& reduction : kernel.reductions)
      row.hoist(reduction.input);
    forColumns([&](Val column, Mask mask) {
      Evaluator point = row.along(last, column, mask);
      for (auto [reduction, sum] : llvm::zip(kernel.reductions, sums)) {
        const Val term = point[reduction.input];
        k.store(sum + column, combine(reduction.reducer, k.load(sum + column), term));
      }
      point.store(kernel.pointStores());
    });
  });
  forColumns([&](Val column, Mask mask) {
    Evaluator line = shared.along(last, column, mask);
    for (auto [reduction, sum] : llvm::zip(kernel.reductions, sums))
      line.give(reduction.result, k.load(sum + column));
    line.store(kernel.lineStores());
  });
  return ir::product(tasks);
}

} // namespace ingot::codegen::cpu
