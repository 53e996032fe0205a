// Running totals. Sums and products of floats are carried in f64, so that a long line loses nothing
// to rounding.

#include "codegen/cpu/along.h"
#include "codegen/kernel/scalar_ops.h"
#include "ir/along.h"

namespace ingot::codegen::cpu {
namespace {

using namespace along;

/// A row is taken this many elements at a time on every CPU, since that fixes the order of a sum.
constexpr int64_t kScanLanes = 16;

/// What a run of elements does to the total before it. Without a decay, that is null.
struct Run {
  Val total;
  Val decay;
};

class Running {
public:
  explicit Running(KernelBuilder& k) : k_(k), op_(mlir::cast<ir::CumulateOp>(k.kernel.anchor)) {}

  mlir::Type element() const { return ir::elementOf(k_.kernel.anchor->getResult(0)); }
  mlir::Type carried() {
    const ir::Combiner combiner = op_.getCombiner();
    const bool rounds = combiner == ir::Combiner::sum || combiner == ir::Combiner::product;
    return rounds && element().isF32() ? k_.getF64Type() : element();
  }
  Val start() {
    return Num(ir::identityOf(op_.getCombiner(), element())).as(k_, k_.vectorOf(carried()));
  }
  /// Which of `count` places a walk reaches at `step`.
  Val positionOf(Val step, Num count) {
    return op_.getReverse() ? k_.index(count) - 1 - step : step;
  }

  /// A vector of single elements, whose i32 `positions` along the line are given.
  Run read(const Vals& row, Val column, Mask mask, Val positions) {
    Val x = widened(vectorAt(k_, op_.getX(), row, column, mask));
    x = mask ? select(mask, x, start()) : x;
    if (!op_.getDecay())
      return {x, {}};
    const Val isFirst = positions == (op_.getReverse() ? k_.kernel.space[op_.getAxis()] - 1 : 0);
    return {x, select(isFirst, start(), widened(vectorAt(k_, op_.getDecay(), row, column, mask)))};
  }

  Val after(Val total, const Run& run) {
    return run.decay ? fma(run.decay, total, run.total)
                     : combine(op_.getCombiner(), total, run.total);
  }

  /// Each lane joined with all that the walk passes before it, in steps that double.
  Run acrossLanes(Run run) {
    for (int64_t distance = 1; distance < k_.lanes; distance *= 2) {
      auto sourceOf = [&](int64_t lane) {
        return lane + (op_.getReverse() ? distance : -distance);
      };
      auto joins = [&](int64_t lane) { return sourceOf(lane) >= 0 && sourceOf(lane) < k_.lanes; };
      auto earlier = [&](Val x) {
        return k_.shuffle(x, x, [&](int64_t lane) { return joins(lane) ? sourceOf(lane) : lane; });
      };
      auto where = [&](Val joined, Val own) {
        return k_.shuffle(joined, own,
                          [&](int64_t lane) { return lane + (joins(lane) ? 0 : k_.lanes); });
      };
      run.total = where(after(earlier(run.total), run), run.total);
      if (run.decay)
        run.decay = where(earlier(run.decay) * run.decay, run.decay);
    }
    return run;
  }

  /// In all lanes, the one that the walk reaches last.
  Val latest(Val totals) {
    return k_.shuffle(totals, totals, [&](int64_t) { return op_.getReverse() ? 0 : k_.lanes - 1; });
  }

  Val rounded(Val total) {
    return carried() == element()
               ? total
               : k_.emit<mlir::arith::TruncFOp>(total.typeWith(element()), total);
  }

private:
  Val widened(Val x) {
    return carried() == element() ? x
                                  : k_.emit<mlir::arith::ExtFOp>(x.typeWith(carried()), x, nullptr);
  }

  KernelBuilder& k_;
  ir::CumulateOp op_;
};

int64_t cumulateRows(KernelBuilder& k) {
  Running running(k);
  const int64_t length = k.kernel.space.back();
  const Blocks pieces = {length, kPiece};
  const Outer outer(k, lastAxis(k), length);
  const Pointer piece = scratchOf(k, kPiece, running.element());
  auto scanVector = [&](const Vals& row, Val column, Val before, Pointer to) {
    auto scan = [&](Mask mask) {
      const Run each = running.read(row, column, mask, k.ramp(column, 1, k.getI32Type()));
      return Vals{running.after(before, running.acrossLanes(each))};
    };
    const int64_t rest = length % k.lanes;
    const Val totals = rest == 0 ? scan({})[0]
                                 : k.choose(
                                       column < length - rest, [&] { return scan({}); },
                                       [&] { return scan(k.firstLanes(rest)); })[0];
    k.store(to, running.rounded(totals));
    return running.latest(totals);
  };
  outer.forEach(k, k.task(), [&](const Vals& row) {
    Val start;
    k.withLanes(kScanLanes, [&] { start = running.start(); });
    k.fold(0, pieces.count(), 1, {start}, [&](Val number, Vals total) {
      const Val begin = pieces.begin(running.positionOf(number, pieces.count()));
      const Val vectors = (pieces.length(begin) + (kScanLanes - 1)) / kScanLanes;
      k.withLanes(kScanLanes, [&] {
        total = k.fold(0, vectors, 1, total, [&](Val step, const Vals& before) {
          const Val offset = running.positionOf(step, vectors) * kScanLanes;
          return Vals{scanVector(row, begin + offset, before[0], piece + offset)};
        });
      });
      storePiece(k, row, begin, pieces.end(begin), piece);
      return total;
    });
  });
  return outer.blocks.count();
}

int64_t cumulateColumns(KernelBuilder& k) {
  Running running(k);
  const int64_t length = k.kernel.space.end()[-2];
  const Blocks columns = {k.kernel.space.back(), kMostColumns};
  const Outer outer(k, lastAxis(k) - 1, length * columns.size);
  const Vals task = k.unflatten(k.task(), {outer.blocks.count(), columns.count()});
  const Val begin = columns.begin(task[1]);
  const Val end = columns.end(begin);
  const Pointer totals = scratchOf(k, kMostColumns, running.carried());
  outer.forEach(k, task[0], [&](const Vals& plane) {
    k.forRange(0, end - begin, k.lanes, [&](Val i) { k.store(totals + i, running.start()); });
    k.forRange(0, length, 1, [&](Val step) {
      const Vals row = with(plane, running.positionOf(step, length));
      storeRow(k, Evaluator(k).at(row), begin, end, [&](Val column, Mask mask) {
        const Pointer total = totals + (column - begin);
        const Val position = k.splat(resize(row.back(), k.getI32Type()));
        const Val after = running.after(k.load(total), running.read(row, column, mask, position));
        k.store(total, after);
        return running.rounded(after);
      });
    });
  });
  return outer.blocks.count() * columns.count();
}

} // namespace

int64_t emitCumulate(KernelBuilder& k) {
  const int64_t axis = mlir::cast<ir::CumulateOp>(k.kernel.anchor).getAxis();
  return axis == lastAxis(k) ? cumulateRows(k) : cumulateColumns(k);
}

} // namespace ingot::codegen::cpu
