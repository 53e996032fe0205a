// Data parallelism and ZeRO (stage 3 is FSDP): shares a step's micro-batches among the ranks along
// the mesh axes `data|expert`, and shards its state as far as the ZeRO stage asks.
//
// The ranks' gradients are added in the order of their micro-batches, and each shard of the sum
// goes to its owner. From stage 1 on the owner also updates that shard, and at stage 3 no rank
// keeps more of a weight. Every rounding was fixed before, so unless the reduction
// is native the result has the bits of one rank's. No accumulate or block_sums is left, on one rank
// either.
//
//   ingot.accumulate @gradient, %dw   =>   %sum = ingot.ordered_sum %dw onto @shard over data
//                                          ingot.write @shard, %sum

#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/sharding/data/shards.h"

#include <bit>

namespace ingot::passes {
namespace {

Holding holdingOf(StateOp state, int64_t zero, bool trained) {
  if (state.getRole() == Role::gradient)
    return parallelismOf(state).getNativeReduction() && zero < 2 ? Holding::partialSum
                                                                 : Holding::shard;
  if (zero >= (state.getRole() == Role::parameter ? 3 : 1))
    return Holding::shard;
  return zero >= 1 && trained ? Holding::allShards : Holding::replicated;
}

/// Gives a state the sharding and the type that it has on one rank.
void declare(HeldState held) {
  StateOp state = held.state;
  const SplitAttr shards = flatSplit(state.getType(), held.axes);
  const int64_t count = shards.getSegments().front();
  const int64_t ranks = meshOf(state).ranks(held.axes);
  if (held.holding == Holding::partialSum) {
    kSharding.set(state, shardingOf(state).withPartial(held.axes));
  } else if (held.holding == Holding::shard) {
    splitState(state, shards);
  } else if (held.holding == Holding::allShards && shards.needsPadding(meshOf(state))) {
    // A split over no mesh axis only pads.
    splitState(state, SplitAttr::get(state.getContext(), MeshAxes::none, SplitAttr::kFlat, count,
                                     ranks * shards.partOf(count, ranks)));
  }
}

HeldStates holdStates(mlir::ModuleOp module, const Symbols& symbols) {
  llvm::DenseSet<Operation*> trained;
  for (StateOp state : module.getOps<StateOp>())
    if (state.getRole() == Role::gradient)
      trained.insert(symbols.parameterOf(state));

  HeldStates states;
  for (StateOp state : module.getOps<StateOp>()) {
    HeldState& held = states[state.getSymName()] = {.state = state, .axes = replicaAxesOf(state)};
    const StateOp parameter =
        state.getRole() == Role::parameter ? state : symbols.parameterOf(state);
    if (parameter && state.getRole() != Role::copy && held.axes != MeshAxes::none) {
      held.holding = holdingOf(state, zeroStageOf(parameter), trained.contains(parameter));
      declare(held);
    }
  }
  return states;
}

/// In one run of an entry the ranks' micro-batches are consecutive, so the order of the ranks is
/// the order in which one rank would add them.
Value sumInOrder(Builder& b, AccumulateOp op, const HeldState& held) {
  const Value own = op.getValue();
  // Where all ranks hold the state, each one's part is all of it.
  const Value parts =
      held.holding == Holding::replicated
          ? b.broadcast(b.reshape(own, {countOf(own)}), {meshOf(b).ranks(held.axes), countOf(own)})
          : shardsOf(b, own, held.axes).byRank(own);
  const Value earlier = b.read(held.state);
  // Adding to -0 changes no number, not even a zero's sign.
  const Value start = b.select(op.getFirst(), b.like(earlier, -0.0), earlier);
  return overlapped(b.apply<OrderedSumOp>(earlier.getType(), parts, start, held.axes), kDeferred);
}

/// Each data rank calls a function on inputs of its own, so their copies of a state would part.
void refuseAssignments(Function function, const Symbols& symbols) {
  for (WriteOp write : function.getOps<WriteOp>())
    if (symbols.state(write.getState()).getRole() == Role::user)
      mlir::emitError(function.getLoc())
          << "the function '" << givenNameOf(function) << "' cannot assign the state '"
          << write.getState() << "' under data parallelism, where all ranks hold one copy of it; "
          << "use Scope::cache, of which each rank has its own";
}

void lowerAccumulation(AccumulateOp op, const HeldState& held) {
  Builder b = Builder::before(op);
  const bool isShared = held.axes != MeshAxes::none && held.holding != Holding::partialSum;
  if (isShared &&
      (held.holding == Holding::replicated || !parallelismOf(op).getNativeReduction())) {
    b.write(held.state, sumInOrder(b, op, held));
  } else {
    Value addend = op.getValue();
    if (isShared)
      addend = overlapped(shardsOf(b, addend, held.axes).scatterSum(addend), kDeferred);
    b.write(held.state, b.select(op.getFirst(), addend, b.read(held.state) + addend));
  }
  op.erase();
}

} // namespace

int64_t normBlock(int64_t count) {
  auto blockFor = [&](uint64_t blocks) {
    return static_cast<int64_t>(std::bit_floor(count / blocks));
  };
  // Many blocks share out evenly, but one should fill a warp's loads and be no longer than a task.
  // A tensor too small for that still has a few, of a cache line at the least.
  return std::clamp<int64_t>(blockFor(256), std::clamp<int64_t>(blockFor(8), 16, 128), 16384);
}

SplitAttr flatSplit(Type type, MeshAxes axes) {
  const int64_t count = mlir::cast<mlir::ShapedType>(type).getNumElements();
  return SplitAttr::get(type.getContext(), axes, SplitAttr::kFlat, count, normBlock(count));
}

void dataParallel(mlir::ModuleOp module) {
  Symbols symbols(module);
  if (meshOf(module).ranks(kDataAxes) > 1)
    for (Function function : entriesOf(module, Phase::function))
      refuseAssignments(function, symbols);
  const HeldStates states = holdStates(module, symbols);
  for (Function entry : module.getOps<Function>()) {
    if (phaseOf(entry) == Phase::initialize || phaseOf(entry) == Phase::apply) {
      shardUpdate(entry, symbols, states);
    } else {
      for (AccumulateOp op : llvm::make_early_inc_range(entry.getOps<AccumulateOp>()))
        lowerAccumulation(op, states.lookup(op.getState()));
      gatherWeights(entry, states);
    }
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
