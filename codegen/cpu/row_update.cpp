// put_rows and update_rows. In place they touch only the rows that their indices name.

#include "codegen/cpu/emitters.h"
#include "codegen/cpu/loops.h"
#include "codegen/kernel/row_update_problem.h"

#include <bit>

namespace ingot::codegen::cpu {
namespace {

class RowUpdate : RowUpdateProblem {
public:
  explicit RowUpdate(KernelBuilder& k)
      : RowUpdateProblem(k.kernel.anchor), k_(k),
        tasks_(std::min<int64_t>(std::bit_ceil<uint64_t>(k.target.cores), runs())), shared_(k) {
    shared_.hoist(k.kernel.input(values));
  }

  int64_t run() {
    if (!k_.kernel.updatesInPlace)
      k_.forRange(0, ownRows(tasks_), 1, [&](Val turn) {
        const Val row = ownRow(turn);
        k_.when(row < k_.kernel.space[0], [&] { copy(base, row, row); });
      });

    const Val listed = count ? scalar(Evaluator(k_), count) : k_.index(ir::countOf(indices));
    const Val isAll = listed > ir::countOf(indices);
    k_.forRange(0, select(isAll, k_.index(ownRows(tasks_)), listed), 1, [&](Val turn) {
      const auto named = [&]() -> Vals {
        const Val index = scalar(Evaluator(k_).at(0, turn), indices);
        return {select(index >= 0, atLeast(index, 0) / group, rows)};
      };
      const Val row = k_.choose(isAll, [&] { return Vals{ownRow(turn)}; }, named).front();
      const Val isInside = row < rows;
      k_.when(isInside & (row / kRun % tasks_ == k_.task()),
              [&] { sums ? storeSum(row) : copy(values, count ? row : turn, row); });
    });
    return tasks_;
  }

private:
  Val ownRow(Val turn) const { return (turn / kRun * tasks_ + k_.task()) * kRun + turn % kRun; }

  Val scalar(Evaluator at, mlir::Value operand) const {
    return resize(k_.firstLane(at[k_.kernel.input(operand)]), k_.getI64Type());
  }

  void store(Evaluator target, Val value) const {
    target.give(k_.kernel.anchorResult, value);
    target.store(k_.kernel.stores);
  }

  void copy(mlir::Value operand, Val from, Val to) const {
    const int64_t size = k_.kernel.space[1];
    k_.forVectors(k_.index(0), k_.index(size), size, [&](Val column, Mask mask) {
      const Val value = shared_.at(0, from).along(1, column, mask)[k_.kernel.input(operand)];
      store(Evaluator(k_).at(0, to).along(1, column, mask), value);
    });
  }

  /// In the order of a row reduction. What was hoisted has the target's width, and is of no use.
  void storeSum(Val row) const {
    Vals partial;
    k_.withLanes(kRowSums, [&] {
      const auto add = [&](Val column, Mask mask, const Vals& sum) -> Vals {
        const Val next =
            sum[0] + Evaluator(k_).at(0, row).along(1, column, mask)[k_.kernel.input(values)];
        return {mask ? select(mask, next, sum[0]) : next};
      };
      const int64_t whole = width / kRowSums * kRowSums;
      partial = k_.fold(0, whole, kRowSums, {k_.constant(0.0)},
                        [&](Val column, const Vals& sum) { return add(column, {}, sum); });
      if (whole < width)
        partial = add(k_.index(whole), k_.firstLanes(width - whole), partial);
    });
    store(Evaluator(k_).at(0, row).at(1, k_.index(0)),
          combineLanes(k_, ir::Reducer::sum, partial[0]));
  }

  KernelBuilder& k_;
  int64_t tasks_;
  Evaluator shared_;
};

} // namespace

int64_t emitRowUpdate(KernelBuilder& k) { return RowUpdate(k).run(); }

} // namespace ingot::codegen::cpu
