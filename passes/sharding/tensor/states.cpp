#include "passes/sharding/tensor/states.h"

#include "ir/split_hint.h"

namespace ingot::passes::tensor {
namespace {

mlir::RankedTensorType typeOfState(StateOp state) {
  return mlir::cast<mlir::RankedTensorType>(state.getType());
}

/// The path of the parameter that a state goes with; for other states, a name that none has.
llvm::StringRef ownerOf(StateOp state) {
  return state->hasAttr(kParameter) ? kParameter.of(state).getValue() : state.getSymName();
}

bool checkDivides(StateOp parameter, const SplitHint& hint, int64_t ranks) {
  for (int64_t length : hint.segments) {
    const int64_t count = length / hint.headSize;
    if (hint.padded || count % ranks == 0)
      continue;
    mlir::InFlightDiagnostic error = mlir::emitError(parameter.getLoc());
    error << "a tensor parallelism of " << ranks << " does not divide the ";
    if (hint.headSize > 1)
      error << count << (count == 1 ? " head" : " heads");
    else
      error << "width of " << count;
    error << " of '" << parameter.getSymName() << "'; change one or the other";
    return false;
  }
  return true;
}

/// The line that declares a step, or else one that declares a parameter.
mlir::Location lineOfModel(mlir::ModuleOp module) {
  for (Operation& op : llvm::reverse(*module.getBody()))
    if (!Origin::of(op.getLoc()).file.empty())
      return op.getLoc();
  return module.getLoc();
}

} // namespace

std::optional<StatePlacements> placeParameters(mlir::ModuleOp module, int64_t ranks) {
  StatePlacements states;
  // States are declared at the top of a module, so from the end an error names the first layer.
  const auto declared = llvm::to_vector(module.getOps<StateOp>());
  for (StateOp state : llvm::reverse(declared)) {
    if (const std::optional<SplitHint> hint = SplitHint::of(state)) {
      if (!checkDivides(state, *hint, ranks))
        return std::nullopt;
      states[state.getSymName()] = {hint->axis, hint->segments};
    }
  }
  if (states.empty()) {
    mlir::emitError(lineOfModel(module))
        << "a tensor parallelism of " << ranks << " has no parameter to split; mark some with "
        << "parallelize() or LinearOptions::split";
    return std::nullopt;
  }
  for (StateOp state : module.getOps<StateOp>())
    if (const Placement placement = states.lookup(ownerOf(state)); !placement.isWhole())
      states[state.getSymName()] = placement;
  return states;
}

void placeFollowers(Function apply, const Symbols& symbols, int64_t ranks,
                    StatePlacements& states) {
  const Plan plan = propagate(apply, states, ranks, false);
  for (WriteOp write : apply.getOps<WriteOp>())
    if (const Placement placement = plan.placements.lookup(write.getValue());
        !placement.isWhole() && symbols.state(write.getState()).getRole() == Role::user)
      states.try_emplace(write.getState(), placement);
}

void initializePadded(Symbols& symbols, const StatePlacements& states, int64_t ranks) {
  Function initialize = symbols.entry(Phase::initialize);
  if (!initialize)
    return;
  for (StateOp state : initialize->getParentOfType<mlir::ModuleOp>().getOps<StateOp>()) {
    const double fill = state.fillValue();
    if (fill == 0 || !isPadded(states.lookup(state.getSymName()), ranks))
      continue;
    Builder b(state.getLoc(), initialize.front().getTerminator());
    const mlir::RankedTensorType type = typeOfState(state);
    b.write(state, b.constant(type.getShape(), type.getElementType(), fill));
    state.setFill(llvm::APFloat(0.0));
  }
}

void splitStates(const Symbols& symbols, const StatePlacements& states, RankGroup group) {
  for (const auto& [name, placement] : states) {
    StateOp state = symbols.state(name);
    Partition partition = Partition::of(state);
    partition.splits.push_back({group, placement.axis, placement.segments});
    partition.storeIn(state);
    const mlir::RankedTensorType type = typeOfState(state);
    state.setType(type.clone(localShape(type.getShape(), placement, group.size)));
  }
}

} // namespace ingot::passes::tensor
