// Splits start at the states. A layer that sums along a split ends in partial sums, which are
// completed as late as they can be.

#include "passes/sharding/tensor/propagation.h"

#include "passes/sharding/propagator.h"

namespace ingot::passes::sharding {
namespace {

/// Context parallelism has given it a run of heads for each rank of a tensor group.
bool hasRunsOfHeads(Operation* op) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<AttentionOp, AttentionGradOp>(
          [](auto attention) { return static_cast<bool>(attention.getFirstHead()); })
      .Default(false);
}

class TensorPropagator final : Propagator {
public:
  TensorPropagator(Function function, const StateSplits& states, bool sequenceParallel)
      : Propagator(function), states_(states), sequenceParallel_(sequenceParallel) {}

  Plan run() && {
    sweep();
    return std::move(plan);
  }

private:
  void followOperands(Operation* op) override {
    Scheme scheme = Scheme::replicated(op);
    if (auto read = mlir::dyn_cast<ReadOp>(op))
      scheme.results = {states_.lookup(read.getState())};
    else if (auto write = mlir::dyn_cast<StateWrite>(op))
      scheme.operands.front() = states_.lookup(write.getState());
    else if (hasRunsOfHeads(op))
      scheme = schemeByHeads(op, MeshAxes::tensor);
    else if (postponeSums(op))
      scheme.partial = MeshAxes::tensor;
    else if (!scans.varies(op))
      scheme = cheapestScheme(op);
    adopt(op, scheme);
    if (scheme.partial && sequenceParallel_ && endsLayer(op)) {
      plan.splits[op->getResult(0)] = sequenceSplit(op->getResult(0), MeshAxes::tensor);
      bySequence.insert(op);
    }
  }

  /// Lets a sum or a concat of partial sums complete them all at once: the two input gradients of a
  /// gated MLP, or the chunks of a loss's gradient.
  bool postponeSums(Operation* op) {
    if (!mlir::isa<AddOp, ConcatOp>(op) || scans.varies(op))
      return false;
    SmallVector<Value> chain;
    for (Value operand : op->getOperands())
      if (!leadsToPartialSum(operand, chain))
        return false;
    for (Value value : chain) {
      plan.partialSums.insert(value);
      plan.splits.erase(value);
      if (Scheme& scheme = plan.schemes[value.getDefiningOp()]; !scheme.partial)
        scheme = Scheme::replicated(value.getDefiningOp());
      if (layerEnds_.contains(value.getDefiningOp()))
        layerEnds_.insert(op);
    }
    return true;
  }

  /// Appends the values from `value` back to a partial sum, if nothing else needs them.
  bool leadsToPartialSum(Value value, SmallVector<Value>& chain) const {
    for (; value.hasOneUse() && isFloat(value) && value.getDefiningOp();
         value = value.getDefiningOp()->getOperand(0)) {
      Operation* op = value.getDefiningOp();
      chain.push_back(value);
      if (plan.schemes.at(op).partial)
        return givesPlainSum(op);
      if (!mlir::isa<ReshapeOp, TransposeOp>(op) && !convertsFloats(op))
        break;
    }
    return false;
  }

  /// Whether a partial sum is an activation that was summed along a weight's split, as opposed to a
  /// row's statistic, a weight's gradient or the token buffers of a stack of experts.
  bool endsLayer(Operation* op) {
    if (mlir::isa<MatmulOp, GatherOp>(op) && rankOf(op->getResult(0)) == 2 &&
        !bySequence.contains(op))
      layerEnds_.insert(op);
    return layerEnds_.contains(op);
  }

  const StateSplits& states_;
  bool sequenceParallel_;
  /// The ops whose partial sums end a layer.
  llvm::DenseSet<Operation*> layerEnds_;
};

} // namespace

Plan propagate(Function entry, const StateSplits& states, bool sequenceParallel) {
  return TensorPropagator(entry, states, sequenceParallel).run();
}

} // namespace ingot::passes::sharding
