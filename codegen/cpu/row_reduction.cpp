// Reductions along the last axis. A task takes a few rows and sweeps each once for every reduction
// that needs an earlier one's result, and once more to store. A sweep loads the operands again,
// which are in the cache by then; only what is costly to compute waits in scratch memory.

#include "codegen/cpu/block.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/lookahead.h"
#include "codegen/cpu/loops.h"
#include "codegen/cpu/workload.h"
#include "codegen/kernel/scalar_ops.h"

#include <llvm/ADT/SetVector.h>

namespace ingot::codegen::cpu {
namespace {

class RowReduction {
public:
  explicit RowReduction(KernelBuilder& k)
      : k_(k), axis_(*k.kernel.axis), size_(k.kernel.space.back()), sweeps_(k.kernel.sweeps()),
        perPoint_(k.kernel.pointStores()), workload_(k.kernel),
        lookahead_(k, rowAxisIfSweptAgain(), size_) {
    for (auto [sweep, reductions] : llvm::enumerate(sweeps_))
      planSweep(sweep, inputsOf(reductions));
    planSweep(sweeps_.size(), valuesOf(perPoint_));
  }

  int64_t run() {
    forRows(k_, k_.task(), [&](Evaluator row) {
      for (size_t sweep = 0; sweep < sweeps_.size(); ++sweep)
        reduce(row, sweep);
      row.hoistStores();
      const int64_t width = workload_.lanesFor(valuesOf(perPoint_), k_.target);
      if (!perPoint_.empty())
        forColumns(k_, k_.index(0), k_.index(size_), width, [&](Val column, Mask mask) {
          pointAt(row, sweeps_.size(), column, mask).store(perPoint_);
        });
      row.store(k_.kernel.lineStores());
    });
    return rowBlocks(k_.kernel).count();
  }

private:
  /// A row of values that one sweep leaves for later ones.
  struct Kept {
    mlir::Value value;
    size_t sweep;
    Pointer row;
  };

  /// A row that is swept once is just part of one long stream.
  std::optional<int64_t> rowAxisIfSweptAgain() const {
    const bool isSweptAgain = sweeps_.size() > 1 || !perPoint_.empty();
    return axis_ > 0 && isSweptAgain ? std::optional(axis_ - 1) : std::nullopt;
  }

  /// Keeps the costly values on the way to `wanted` that an earlier sweep computes.
  void planSweep(size_t sweep, const Values& wanted) {
    llvm::SmallSetVector<mlir::Value, 32> reached(wanted.begin(), wanted.end());
    for (size_t i = 0; i < reached.size(); ++i) {
      const mlir::Value value = reached[i];
      mlir::Operation* op = value.getDefiningOp();
      if (!op || !workload_.varies(value) || workload_.isKept(value))
        continue;
      const size_t first = firstSweeps_.try_emplace(value, sweep).first->second;
      if (first < sweep && workload_.of(value) >= kLongChain &&
          value.getType().getIntOrFloatBitWidth() <= 32) {
        const Pointer row = k_.scratch(llvm::alignTo(size_, kRowSums));
        kept_.push_back({value, first, {row.address, value.getType()}});
        workload_.keep(value);
      } else {
        reached.insert_range(op->getOperands());
      }
    }
    work_.push_back(workload_.of(wanted));
  }

  /// One vector of a sweep, which takes and leaves the kept values.
  Evaluator pointAt(const Evaluator& row, size_t sweep, Val column, Mask mask) {
    Evaluator point = row.along(axis_, column, mask);
    // The next rows arrive during the sweep that takes longest.
    if (&work_[sweep] == llvm::max_element(work_))
      lookahead_.issue(point);
    for (const Kept& kept : kept_)
      if (kept.sweep < sweep)
        point.give(kept.value, k_.load(kept.row + column));
    for (const Kept& kept : kept_)
      if (kept.sweep == sweep)
        k_.store(kept.row + column, point[kept.value]);
    return point;
  }

  /// Sweeps the row with one lane for each of the kRowSums sums, and gives `row` the results.
  void reduce(Evaluator& row, size_t sweep) {
    const llvm::ArrayRef<Reduction> reductions = sweeps_[sweep];
    for (const Reduction& reduction : reductions)
      row.hoist(reduction.input);
    auto add = [&](Val column, Mask mask, Vals sums) {
      Evaluator point = pointAt(row, sweep, column, mask);
      for (auto [reduction, sum] : llvm::zip(reductions, sums)) {
        const Val next = combine(reduction.reducer, sum, point[reduction.input]);
        sum = mask ? select(mask, next, sum) : next;
      }
      return sums;
    };
    Vals sums;
    k_.withLanes(kRowSums, [&] {
      for (const Reduction& reduction : reductions)
        sums.push_back(identityOf(k_, reduction));
      const int64_t whole = size_ / kRowSums * kRowSums;
      sums = k_.fold(0, whole, kRowSums, sums,
                     [&](Val column, const Vals& partial) { return add(column, {}, partial); });
      if (whole < size_)
        sums = add(k_.index(whole), k_.firstLanes(size_ - whole), sums);
    });
    for (auto [reduction, sum] : llvm::zip(reductions, sums))
      row.give(reduction.result, combineLanes(k_, reduction.reducer, sum));
  }

  KernelBuilder& k_;
  int64_t axis_, size_;
  std::vector<std::vector<Reduction>> sweeps_;
  std::vector<Store> perPoint_;
  Workload workload_;
  Lookahead lookahead_;
  /// The work of each sweep, including the last, which stores.
  llvm::SmallVector<int64_t> work_;
  llvm::DenseMap<mlir::Value, size_t> firstSweeps_;
  llvm::SmallVector<Kept> kept_;
};

/// Combines up to kRowSums terms as `combineLanes` does. The sums that have no term are left out:
/// they would meet only sums that have just started from the identity, and change no bit of those.
Val combineColumns(KernelBuilder& k, const Reduction& reduction, Vals terms) {
  for (Val& term : terms)
    term = combine(reduction.reducer, identityOf(k, reduction), term);
  for (size_t half = kRowSums / 2; half > 0; half /= 2)
    for (; terms.size() > half; terms.pop_back()) {
      Val& sum = terms[terms.size() - 1 - half];
      sum = combine(reduction.reducer, sum, terms.back());
    }
  return terms.front();
}

/// Each lane takes a row, and each vector a column.
int64_t reduceNarrowRows(KernelBuilder& k) {
  const llvm::ArrayRef<int64_t> space = k.kernel.space;
  const Block block = {{{*k.kernel.axis, space.back()}},
                       foldIntoLanes(space.drop_back(), k.lanes, 1)};
  Evaluator shared(k);
  shared.hoistStores();
  return forBlocks(k, space, block, kTaskElements / block.points(),
                   [&](const Vals& corner, const Block& own) {
                     BlockEvaluator points(k, shared.at(corner), own);
                     for (const Reduction& reduction : k.kernel.reductions) {
                       const Val total = combineColumns(k, reduction, points[reduction.input]);
                       points.give(reduction.result, Vals(space.back(), total));
                     }
                     points.store(k.kernel.stores);
                   });
}

} // namespace

Val combineLanes(KernelBuilder& k, ir::Reducer reducer, Val sums) {
  for (int64_t half = kRowSums / 2; half > 0; half /= 2)
    k.withLanes(std::max(half, k.lanes), [&] {
      const Val low = k.shuffle(sums, sums, std::identity());
      sums = combine(reducer, low, k.shuffle(sums, sums, [&](int64_t i) { return i ^ half; }));
    });
  return k.splat(k.firstLane(sums));
}

int64_t emitRowReduction(KernelBuilder& k) {
  const int64_t size = k.kernel.space.back();
  const bool isNarrow = size < kRowSums / 2 && size <= mostVectorsOf(k.kernel) &&
                        ir::product(k.kernel.space) / size >= k.lanes;
  return isNarrow ? reduceNarrowRows(k) : RowReduction(k).run();
}

} // namespace ingot::codegen::cpu
