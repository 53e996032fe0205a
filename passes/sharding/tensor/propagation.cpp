// Two sweeps. Forwards, an op follows its operands, in the way that moves the fewest elements.
// Backwards, an op that is still replicated follows its users if they all want the same parts, so
// that a rank draws only its own dropout mask and its own initial weights.

#include "passes/sharding/tensor/propagation.h"

#include "ir/scans.h"

namespace ingot::passes::sharding {
namespace {

bool convertsFloats(Operation* op) {
  return mlir::isa<CastOp>(op) && isFloat(op->getOperand(0)) && isFloat(op->getResult(0));
}

/// The shape that the model gives to a matmul's rows, such as [batch, time, width].
ArrayRef<int64_t> unflattenedShape(Value value) {
  SmallVector<Value> same = {value};
  while (!same.empty()) {
    const Value next = same.pop_back_val();
    if (rankOf(next) > 2 && shapeOf(next).back() == shapeOf(value).back())
      return shapeOf(next);
    for (Operation* user : next.getUsers())
      if (mlir::isa<ReshapeOp>(user) || convertsFloats(user))
        same.push_back(user->getResult(0));
  }
  return shapeOf(value);
}

/// Along time in [batch, time, ...], and along the rows of a matrix; null if they are too few.
SplitAttr sequenceSplit(Value value, MeshAttr mesh) {
  const ArrayRef<int64_t> shape = unflattenedShape(value);
  const int64_t axis = shape.size() > 2 ? 1 : 0;
  if (shape.size() < 2 || shape[axis] < mesh.getTensor())
    return nullptr;
  const auto split = SplitAttr::get(mesh.getContext(), MeshAxes::tensor, axis, shape[axis]);
  return reshaped(split, shape, shapeOf(value), mesh);
}

struct Propagator {
  void adopt(Operation* op, const Scheme& scheme) {
    for (auto [result, split] : llvm::zip(op->getResults(), scheme.results))
      plan.splits[result] = split;
    plan.schemes[op] = scheme;
  }

  void followOperands(Operation* op) {
    Scheme scheme = Scheme::replicated(op);
    if (auto read = mlir::dyn_cast<ReadOp>(op))
      scheme.results = {states.lookup(read.getState())};
    else if (auto write = mlir::dyn_cast<StateWrite>(op))
      scheme.operands.front() = states.lookup(write.getState());
    else if (postponeSums(op))
      scheme.partial = MeshAxes::tensor;
    else if (!scans.varies(op))
      scheme = cheapestScheme(op);
    adopt(op, scheme);
    if (scheme.partial && sequenceParallel && endsLayer(op)) {
      plan.splits[op->getResult(0)] = sequenceSplit(op->getResult(0), meshOf(op));
      bySequence.insert(op);
    }
  }

  /// A split of the sequence gives way to one that comes from a weight.
  Scheme cheapestScheme(Operation* op) {
    Scheme best = Scheme::replicated(op);
    std::optional<std::pair<bool, int64_t>> least;
    for (mlir::OpOperand& use : op->getOpOperands()) {
      const SplitAttr split = plan.splits.lookup(use.get());
      const auto scheme = split ? schemeTaking(use, split) : std::nullopt;
      const bool isSequence = bySequence.contains(use.get().getDefiningOp());
      // Rows of activations are fewer bytes to gather than what is picked from them is to add up.
      if (!scheme || (isSequence && scheme->partial && mlir::isa<GatherOp>(op)))
        continue;
      if (const std::pair cost(isSequence, movedBy(op, *scheme)); !least || cost < least) {
        least = cost;
        best = *scheme;
      }
    }
    if (least && least->first)
      bySequence.insert(op);
    return best;
  }

  /// The elements that would go through collectives. An all-reduce sends each twice.
  int64_t movedBy(Operation* op, const Scheme& scheme) const {
    int64_t moved = scheme.partial ? 2 * countOf(op->getResult(0)) : 0;
    for (auto [operand, wanted] : llvm::zip(op->getOperands(), scheme.operands))
      if (const SplitAttr held = plan.splits.lookup(operand); held && held != wanted)
        moved += countOf(operand);
    return moved;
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
      if (layerEnds.contains(value.getDefiningOp()))
        layerEnds.insert(op);
    }
    return true;
  }

  /// Appends the values from `value` back to a partial sum, if nothing else needs them.
  bool leadsToPartialSum(Value value, SmallVector<Value>& chain) const {
    for (; value.hasOneUse() && isFloat(value) && value.getDefiningOp();
         value = value.getDefiningOp()->getOperand(0)) {
      Operation* op = value.getDefiningOp();
      chain.push_back(value);
      if (plan.schemes.at(op).partial) {
        auto matmul = mlir::dyn_cast<MatmulOp>(op);
        auto reduce = mlir::dyn_cast<ReduceOp>(op);
        return !(matmul && matmul.getBias()) && !(reduce && reduce.getReducer() != Reducer::sum);
      }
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
      layerEnds.insert(op);
    return layerEnds.contains(op);
  }

  SplitAttr wantedBy(mlir::OpOperand& use) const {
    return plan.schemes.at(use.getOwner()).operands[use.getOperandNumber()];
  }

  void followUsers(Operation* op) {
    auto isSplit = [&](Value result) { return plan.splits.lookup(result); };
    if (op->use_empty() || llvm::any_of(op->getResults(), isSplit))
      return;
    const auto result = mlir::cast<mlir::OpResult>(op->use_begin()->get());
    const SplitAttr wanted = wantedBy(*op->use_begin());
    if (!wanted)
      return;
    auto servesAll = [&](ArrayRef<SplitAttr> results) {
      return llvm::all_of(op->getUses(), [&](mlir::OpOperand& use) {
        return wantedBy(use) == results[mlir::cast<mlir::OpResult>(use.get()).getResultNumber()];
      });
    };
    if (plan.schemes.at(op).partial) {
      if (servesAll(wanted))
        plan.splits[result] = wanted;
    } else if (auto scheme = schemeGiving(result, wanted); scheme && servesAll(scheme->results)) {
      adopt(op, *scheme);
    }
  }

  const StateSplits& states;
  /// A loop runs whole on every rank, so that no step waits for a collective.
  const Scans& scans;
  bool sequenceParallel;
  Plan plan;
  /// The ops whose partial sums end a layer, and those whose splits are of the sequence.
  llvm::DenseSet<Operation*> layerEnds, bySequence;
};

} // namespace

Plan propagate(Function entry, const StateSplits& states, bool sequenceParallel) {
  const Scans scans(entry.front());
  Propagator propagator(states, scans, sequenceParallel);
  for (Operation& op : entry.front())
    propagator.followOperands(&op);
  for (Operation& op : llvm::reverse(entry.front()))
    propagator.followUsers(&op);
  return std::move(propagator.plan);
}

} // namespace ingot::passes::sharding
