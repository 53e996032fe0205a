// Shares out each micro-batch's work among the ranks of a tensor group, from the hints on a few
// parameters. Needs the final roundings, and cross-entropies spelled out.
//
// A hinted parameter, its gradient and its optimizer's states become one rank's parts. Every other
// tensor follows by the ops' dimension rules, and an op that has no way to run on parts gets its
// operands gathered. Inputs and outputs stay whole, and what is whole has the same bits on every
// rank. Sums across ranks are in f32. Under sequence parallelism such a sum is left in parts of the
// sequence, which the next split weight gathers, and the backward pass gathers again.
//
//   %h = ingot.matmul %x, %up : [8, 64]           %h = ingot.matmul %x, %up : [8, 32]
//   %y = ingot.matmul %h, %down : [8, 16]    =>   %t = ingot.matmul %h, %down : [8, 16]
//                                                 %y = ingot.all_reduce sum %t among 2

#include "ir/analysis/indexing.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/plan/overlap.h"
#include "passes/sharding/tensor/rewriter.h"
#include "passes/sharding/tensor/states.h"

namespace ingot::passes {
namespace {

/// Nothing waits for the small sums that complete the gradients of gains and biases, so they can
/// travel together.
void deferGradientSums(Function entry) {
  for (AccumulateOp op : entry.getOps<AccumulateOp>())
    if (auto sum = stripViews(op.getValue()).getDefiningOp<AllReduceOp>();
        sum && op->hasAttr(kBackward))
      kDeferred.set(sum);
}

} // namespace

void tensorParallel(mlir::ModuleOp module) {
  const Sharding sharding = Sharding::of(module);
  const RankGroup group = sharding.tensor();
  if (group.size == 1)
    return;
  std::optional<tensor::StatePlacements> states = tensor::placeParameters(module, group.size);
  if (!states)
    return;
  Symbols symbols(module);
  for (Function apply : entriesOf(module, Phase::apply))
    tensor::placeFollowers(apply, symbols, group.size, *states);
  tensor::initializePadded(symbols, *states, group.size);
  tensor::splitStates(symbols, *states, group);

  for (Function entry : module.getOps<Function>()) {
    eraseDeadOps(entry.front());
    // An entry without inputs has no sequence.
    const bool sequenceParallel = sharding.sequenceParallel && entry.getNumArguments() > 0;
    tensor::rewrite(entry, tensor::propagate(entry, *states, group.size, sequenceParallel), symbols,
                    group);
    deferGradientSums(entry);
  }
}

} // namespace ingot::passes
