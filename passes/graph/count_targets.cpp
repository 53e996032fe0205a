// Replaces every step_mean by a division.
//
// In a step's accumulate entry the divisor is the mean count of targets over all micro-batches. So
// the counts move to an entry point of their own, which the runtime runs on every micro-batch
// first. Elsewhere the divisor is the batch's own count, which the evaluate entry also returns.
//
//   %loss = ingot.step_mean %total, %count   =>   %loss = ingot.div %total, (@count / M)

#include "ir/transforms/copier.h"
#include "ir/transforms/ordering.h"
#include "ir/transforms/step_sums.h"
#include "passes/passes.h"

#include <cmath>

namespace ingot::passes {
namespace {

/// Dividing by infinity where there are no targets gives a zero loss and a zero gradient.
void replaceByDivision(StepMeanOp op, Value count) {
  Builder b = Builder::before(op);
  count = b.apply<StopGradientOp>(count);
  const Value divisor =
      b.select(b.compare(Comparison::eq, count, 0.0), b.like(count, HUGE_VAL), count);
  op.replaceAllUsesWith(Value(b(op.getTotal()) / divisor));
  op.erase();
}

/// In a loop whose steps count differently, the counts of all positions.
Value countsOf(StepMeanOp mean, const Scans& scans) {
  const Loop* loop = scans.loopOf(mean.getCount());
  Builder b(mean.getLoc(), mean->getBlock()->getTerminator());
  return loop ? stack(b, EndScanOp(loop->end), mean.getCount()) : Value(mean.getCount());
}

void countBeforehand(Symbols& symbols, Function accumulate, ArrayRef<StepMeanOp> means) {
  const llvm::StringRef step = stepOf(accumulate);
  Function entry = symbols.addEntry(Phase::count, step, {}, givenNameOf(accumulate));
  const Scans scans(accumulate.front());
  Builder counting(entry.getLoc(), entry.front().getTerminator());
  Copier copier(counting);
  copier.leaf = [&](Value value) -> Value {
    if (auto nested = value.getDefiningOp<StepMeanOp>())
      mlir::emitError(nested.getLoc(), "a count of targets cannot depend on a mean over the step");
    auto input = mlir::dyn_cast<mlir::BlockArgument>(value);
    return input ? addInput(entry, input.getType(), inputName(input), input.getLoc()) : Value();
  };

  SmallVector<StateOp> sums;
  for (StepMeanOp mean : means) {
    const Value counts = countsOf(mean, scans);
    // The shapes of a step share their counts, unless their loops differ in length.
    const std::string key =
        std::to_string(sums.size()) + (rankOf(counts) > 0 ? describe(shapeOf(counts)) : "");
    sums.push_back(symbols.declare(StateId::of(step, Purpose::count, key), counts.getType()));
    counting.setLoc(mean.getLoc());
    accumulateInto(counting, symbols, sums.back(), copier.copy(counts));
  }
  for (auto [op, sum] : llvm::zip(means, sums)) {
    StepMeanOp mean = op;
    Builder b = Builder::before(mean);
    const Value microBatches = b.cast(b.read(symbols.control(kMicroBatches)), b.getF32Type());
    const Value counts = b.read(sum) / microBatches;
    const Loop* loop = scans.loopOf(mean.getCount());
    replaceByDivision(mean, loop ? unstack(b, ScanOp(loop->scan), counts) : counts);
  }
}

void returnCount(Function evaluate) {
  Builder b(evaluate.getLoc(), evaluate.front().getTerminator());
  auto means = evaluate.getOps<StepMeanOp>();
  const Value count =
      means.empty() ? b.constant({}, b.getF32Type(), 1)
                    : b.reduceAll(Reducer::sum, countsOf(*means.begin(), Scans(evaluate.front())));
  addOutput(evaluate, count, "count");
}

} // namespace

void countTargets(mlir::ModuleOp module) {
  Symbols symbols(module);
  llvm::for_each(entriesOf(module, Phase::evaluate), returnCount);
  for (Function entry : entriesOf(module, Phase::accumulate)) {
    if (const auto means = llvm::to_vector(entry.getOps<StepMeanOp>()); !means.empty()) {
      countBeforehand(symbols, entry, means);
      eraseDeadOps(entry.front());
    }
  }
  for (StepMeanOp mean : collect<StepMeanOp>(module))
    replaceByDivision(mean, mean.getCount());
}

} // namespace ingot::passes
