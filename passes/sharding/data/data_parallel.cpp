// Shares a step's micro-batches among the data ranks, and its state too as far as ZeRO asks.
//
// Each rank sends every other the shard of its gradient that the other owns, and the owner adds
// them in the order of the micro-batches. From stage 1 on the owner also updates that shard, and at
// stage 3 no rank keeps more of a weight. Every rounding was fixed before, so unless the reduction
// is native the result has the bits of one rank's. No accumulate or block_sums is left, on
// one rank either.
//
//   ingot.accumulate @gradient, %dw   =>   %terms = ingot.all_to_all %dw among 2
//                                          ingot.write @shard, @shard + %terms[0] + %terms[1]

#include "ir/transforms/ordering.h"
#include "passes/sharding/data/shards.h"

namespace ingot::passes {
namespace {

/// The parameter that a gradient or an optimizer's state is for, or null.
StateOp parameterOf(const Symbols& symbols, StateOp state) {
  if (state.getRole() == Role::copy)
    return nullptr;
  return state.getRole() == Role::parameter ? state : symbols.parameterOf(state);
}

std::optional<Holding> holdingOf(const Sharding& sharding, Role role, int64_t zero, bool trained) {
  if (role == Role::gradient)
    return sharding.nativeReduction && zero < 2 ? Holding::ownSum : Holding::shard;
  if (zero >= (role == Role::parameter ? 3 : 1))
    return Holding::shard;
  return zero >= 1 && trained ? std::optional(Holding::allShards) : std::nullopt;
}

/// Gives a state the type that it has on one rank.
void declareHeld(const HeldState& held) {
  StateOp state = held.state;
  Partition partition = Partition::of(state);
  const Cut& cut = held.cut;
  auto resize = [&](int64_t length) {
    state.setType(mlir::cast<mlir::RankedTensorType>(state.getType()).clone({length}));
  };
  if (held.holding == Holding::ownSum) {
    partition.summed = cut.group;
  } else if (held.holding == Holding::shard) {
    partition.shards = cut.group;
    resize(cut.length());
  } else if (cut.padding() > 0) {
    partition.shards = RankGroup();
    resize(cut.count() + cut.padding());
  }
  if (!partition.isWhole())
    partition.storeIn(state);
}

HeldStates holdStates(mlir::ModuleOp module, const Symbols& symbols) {
  const Sharding sharding = Sharding::of(module);
  llvm::DenseSet<Operation*> trained;
  for (StateOp state : module.getOps<StateOp>())
    if (state.getRole() == Role::gradient)
      trained.insert(parameterOf(symbols, state));

  HeldStates states;
  for (StateOp state : module.getOps<StateOp>()) {
    const StateOp parameter = parameterOf(symbols, state);
    if (!parameter || copiesOf(state).size == 1)
      continue;
    const int64_t zero = parameter->hasAttr(kUnsharded) ? 0 : sharding.zero;
    if (auto holding = holdingOf(sharding, state.getRole(), zero, trained.contains(parameter))) {
      const Dims shape(mlir::cast<mlir::ShapedType>(state.getType()).getShape());
      declareHeld(states[state.getSymNameAttr()] = {state, *holding, {shape, copiesOf(state)}});
    }
  }
  return states;
}

} // namespace

void dataParallel(mlir::ModuleOp module) {
  Symbols symbols(module);
  const HeldStates states = holdStates(module, symbols);
  for (Function entry : module.getOps<Function>()) {
    if (phaseOf(entry) == Phase::initialize || phaseOf(entry) == Phase::apply) {
      shardUpdate(entry, symbols, states);
    } else {
      exchangeTerms(entry, symbols, states);
      gatherWeights(entry, states);
    }
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
