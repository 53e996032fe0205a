// Spreads the experts of every mixture over the ranks of `Sharding::experts()`.
//
// Needs the marks of ir/transforms/vmap.h, and leaves none on an op. Afterwards each rank holds E /
// N experts' parameters, gradients and optimizer state, and runs those experts on the tokens of all
// N micro-batches, which come and go by all-to-all. What a micro-batch adds to an expert's gradient
// is the sum over those N. Only a use of the stacked parameters outside the experts gathers them.
//
//   %y = ingot.matmul %x, %w : [E, c, n]   =>   %in = ingot.all_to_all %x
//                                               %out = ingot.matmul %in, %w : [E / N, N c, n]
//                                               %y = ingot.all_to_all %out

#include "ir/transforms/ordering.h"
#include "ir/transforms/vmap.h"
#include "passes/sharding/expert/expert_placement.h"

#include <llvm/ADT/MapVector.h>

namespace ingot::passes {
namespace {

void spread(Symbols& symbols, Function entry, RankGroup group, int64_t experts) {
  ExpertPlacement placement(symbols, entry, group, experts);
  SmallVector<Operation*> ops;
  SmallVector<StateWrite> writes;
  for (Operation& op : entry.front().without_terminator()) {
    if (auto write = mlir::dyn_cast<StateWrite>(op); write && placement.isSplit(write.getState()))
      writes.push_back(write);
    else if (!write)
      ops.push_back(&op);
  }
  for (StateWrite write : writes)
    write.getValueMutable().assign(mlir::isa<AccumulateOp>(*write)
                                       ? placement.summed(write.getValue())
                                       : placement.own(write.getValue()));

  // From the end, so that an op still has users only if something at home needs it.
  for (Operation* op : llvm::reverse(ops)) {
    auto read = mlir::dyn_cast<ReadOp>(op);
    const bool isSplit = read && placement.isSplit(read.getState());
    if (isSplit || placement.runsAway(op))
      for (Value result : op->getResults())
        if (!result.use_empty())
          result.replaceAllUsesWith(isSplit ? placement.gathered(result)
                                            : placement.broughtHome(result));
    if (op->use_empty())
      op->erase();
  }
  sortByDependence(entry.front());
}

void splitState(StateOp state, RankGroup group, int64_t experts) {
  Partition partition = Partition::of(state);
  if (llvm::any_of(partition.splits, [](const Split& split) { return split.axis == 0; }))
    mlir::emitError(state.getLoc()) << "the experts of '" << state.getSymName()
                                    << "' cannot be split by tensor and expert parallelism at once";
  partition.splits.push_back({.group = group, .axis = 0, .segments = {experts}});
  partition.storeIn(state);
  auto type = mlir::cast<mlir::RankedTensorType>(state.getType());
  Dims shape(type.getShape());
  shape.front() = experts / group.size;
  state.setType(type.clone(shape));
}

/// The numbers of experts in the module's mixtures; none after an error.
SmallVector<int64_t> checkedCounts(mlir::ModuleOp module, RankGroup group) {
  llvm::SetVector<int64_t> counts;
  const mlir::WalkResult result = module.walk([&](Operation* op) -> mlir::WalkResult {
    auto mark = kExperts.of(op);
    // A parameter knows the user's line, and speaks for its gradient and its optimizer's state.
    if (auto state = mlir::dyn_cast<StateOp>(op);
        !mark || (state && state.getRole() != Role::parameter))
      return mlir::success();
    counts.insert(mark.getInt());
    if (mark.getInt() % group.size != 0)
      return mlir::emitError(op->getLoc())
             << "an expert parallelism of " << group.size << " does not divide the "
             << mark.getInt() << " experts";
    if (auto attention = mlir::dyn_cast<AttentionOp>(op); attention && attention.getStream())
      return mlir::emitError(op->getLoc(),
                             "expert parallelism cannot spread experts with attention dropout");
    return mlir::success();
  });
  if (counts.empty())
    mlir::emitError(module.getLoc())
        << "an expert parallelism of " << group.size << " needs a model with experts";
  return result.wasInterrupted() ? SmallVector<int64_t>()
                                 : SmallVector<int64_t>(counts.getArrayRef());
}

} // namespace

void expertParallel(mlir::ModuleOp module) {
  Symbols symbols(module);
  if (const RankGroup group = Sharding::of(module).experts(); group.size > 1) {
    for (const int64_t experts : checkedCounts(module, group)) {
      for (StateOp state : module.getOps<StateOp>())
        if (auto mark = kExperts.of(state); mark && mark.getInt() == experts)
          splitState(state, group, experts);
      for (Function entry : module.getOps<Function>())
        spread(symbols, entry, group, experts);
    }
  }
  for (Function entry : module.getOps<Function>())
    for (Operation& op : entry.front())
      op.removeDiscardableAttr(kExperts);
}

} // namespace ingot::passes
