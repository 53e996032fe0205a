// Expert parallelism: spreads the experts of every mixture over the mesh axis `expert`.
//
// Needs the attribute `ingot.experts`, which vmap sets, and removes it from the ops. Afterwards
// each of N ranks holds E / N experts' parameters, gradients and optimizer state, and runs those
// experts on the tokens of all N micro-batches, which an all-to-all dispatches and another
// combines. What a micro-batch adds to an expert's gradient is the sum over those N. Only a use of
// the stacked parameters outside the experts all-gathers them. The rows of grouped products travel
// in a buffer with room for the most uneven load.
//
//   %y = ingot.matmul %x, %w : [E, c, n]   =>   %in = ingot.all_to_all %x over expert
//                                               %out = ingot.matmul %in, %w : [E / N, N c, n]
//                                               %y = ingot.all_to_all %out over expert

#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/sharding/expert/dispatcher.h"

namespace ingot::passes {
namespace {

/// An expert's replicas along `data` and `context` form no group if `expert` lies between the two.
/// The context group then sums its parts of the gradient by itself.
Value withContextSum(StateWrite sum, Value part, const Symbols& symbols) {
  const StateOp state = symbols.state(sum.getState());
  if (meshOf(state).ranks(MeshAxes::context) == 1 || !isWeightGradient(state) ||
      bitEnumContainsAny(replicaAxesOf(state), MeshAxes::context))
    return part;
  Builder b = Builder::before(sum);
  const Value total = allReduce(b, Reducer::sum, part, MeshAxes::context);
  kDeferred.set(total.getDefiningOp());
  return total;
}

void spread(Symbols& symbols, Function entry, int64_t experts) {
  sharding::Dispatcher dispatcher(symbols, entry, experts);
  auto isSplit = [&](auto op) {
    return op && dispatcher.isOfExperts(symbols.state(op.getState()));
  };
  SmallVector<Operation*> ops;
  for (Operation& op : entry.front().without_terminator())
    if (!mlir::isa<StateWrite>(op))
      ops.push_back(&op);
  dispatcher.sendRoutedRows(entry.front());
  for (StateWrite write : llvm::to_vector(entry.getOps<StateWrite>()))
    if (isSplit(write))
      write.getValueMutable().assign(
          mlir::isa<AccumulateOp>(*write)
              ? withContextSum(write, dispatcher.summed(write.getValue()), symbols)
              : dispatcher.local(write.getValue()));

  // From the end, so that an op still has users only if something needs its original form.
  for (Operation* op : llvm::reverse(ops)) {
    if (auto read = mlir::dyn_cast<ReadOp>(op); isSplit(read) && !op->use_empty()) {
      Builder b = Builder::before(op);
      const Value all = allGather(b, dispatcher.local(read), MeshAxes::expert);
      read.replaceAllUsesWith(Value(b.reshape(all, shapeOf(read))));
    } else if (dispatcher.runsDispatched(op)) {
      for (Value result : op->getResults())
        if (!result.use_empty())
          result.replaceAllUsesWith(dispatcher.combined(result));
    }
    if (op->use_empty())
      op->erase();
  }
  sortByDependence(entry.front());
  eraseDeadOps(entry.front());
}

void splitByExpert(StateOp state, int64_t experts) {
  if (llvm::any_of(shardingOf(state).getSplits(), [](SplitAttr s) { return s.getAxis() == 0; }))
    mlir::emitError(state.getLoc()) << "the experts of '" << state.getSymName()
                                    << "' cannot be split by tensor and expert parallelism at once";
  splitState(state, SplitAttr::get(state.getContext(), MeshAxes::expert, 0, experts));
}

/// The numbers of experts in the module's mixtures; none after an error.
SmallVector<int64_t> checkedCounts(mlir::ModuleOp module, int64_t ranks) {
  llvm::SetVector<int64_t> counts;
  for (Function entry : module.getOps<Function>()) {
    const Scans scans(entry.front());
    for (Operation& op : entry.front()) {
      if ((op.hasAttr(kExperts) || op.hasAttr(kRouted)) && scans.varies(&op)) {
        mlir::emitError(op.getLoc(), "expert parallelism cannot spread experts inside a scan");
        return {};
      }
    }
  }
  const mlir::WalkResult result = module.walk([&](Operation* op) -> mlir::WalkResult {
    auto count = kExperts.of(op);
    // A parameter knows the user's line, and speaks for its gradient and its optimizer state.
    if (auto state = mlir::dyn_cast<StateOp>(op);
        !count || (state && state.getRole() != Role::parameter))
      return mlir::success();
    counts.insert(count.getInt());
    if (count.getInt() % ranks != 0)
      return mlir::emitError(op->getLoc())
             << "an expert parallelism of " << ranks << " does not divide the " << count.getInt()
             << " experts";
    if (auto attention = mlir::dyn_cast<AttentionOp>(op); attention && attention.getStream())
      return mlir::emitError(op->getLoc(),
                             "expert parallelism cannot spread experts with attention dropout");
    return mlir::success();
  });
  if (counts.empty())
    mlir::emitError(module.getLoc())
        << "an expert parallelism of " << ranks << " needs a model with experts";
  return result.wasInterrupted() ? SmallVector<int64_t>()
                                 : SmallVector<int64_t>(counts.getArrayRef());
}

} // namespace

void expertParallel(mlir::ModuleOp module) {
  Symbols symbols(module);
  if (const int64_t ranks = meshOf(module).getExpert(); ranks > 1) {
    for (const int64_t experts : checkedCounts(module, ranks)) {
      for (StateOp state : module.getOps<StateOp>())
        if (auto count = kExperts.of(state); count && count.getInt() == experts)
          splitByExpert(state, experts);
      for (Function entry : module.getOps<Function>())
        spread(symbols, entry, experts);
    }
  }
  for (Function entry : module.getOps<Function>())
    for (Operation& op : entry.front())
      op.removeDiscardableAttr(kExperts);
}

} // namespace ingot::passes
