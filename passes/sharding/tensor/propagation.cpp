// Two sweeps. Forwards, an op follows its operands, in the way that moves the fewest elements.
// Backwards, an op that is still whole follows its users if they all want the same parts, so that a
// rank draws only its own dropout mask and its own first weights.

#include "passes/sharding/tensor/propagation.h"

namespace ingot::passes::tensor {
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

class Propagator {
public:
  Propagator(const StatePlacements& states, int64_t ranks, bool sequenceParallel)
      : states_(states), ranks_(ranks), sequenceParallel_(sequenceParallel) {}

  Plan run(mlir::Block& block) {
    for (Operation& op : block)
      followOperands(&op);
    for (Operation& op : llvm::reverse(block))
      followUsers(&op);
    return std::move(plan_);
  }

private:
  void adopt(Operation* op, const Scheme& scheme) {
    for (auto [result, placement] : llvm::zip(op->getResults(), scheme.results))
      plan_.placements[result] = placement;
    plan_.schemes[op] = scheme;
  }

  void followOperands(Operation* op) {
    Scheme scheme = Scheme::whole(op);
    if (auto read = mlir::dyn_cast<ReadOp>(op))
      scheme.results = {states_.lookup(read.getState())};
    else if (auto write = mlir::dyn_cast<StateWrite>(op))
      scheme.operands.front() = states_.lookup(write.getState());
    else if (postponeSums(op))
      scheme.partial = true;
    else
      scheme = cheapestScheme(op);
    adopt(op, scheme);
    if (scheme.partial && sequenceParallel_ && endsLayer(op, scheme))
      plan_.placements[op->getResult(0)] = sequencePlacement(op->getResult(0));
  }

  Scheme cheapestScheme(Operation* op) const {
    Scheme best = Scheme::whole(op);
    std::optional<std::pair<bool, int64_t>> least;
    for (mlir::OpOperand& use : op->getOpOperands()) {
      const Placement placement = plan_.placements.lookup(use.get());
      const auto scheme = placement.isWhole() ? std::nullopt : schemeTaking(use, placement, ranks_);
      if (!scheme)
        continue;
      if (const std::pair cost(placement.sequence, movedBy(op, *scheme)); !least || cost < least) {
        least = cost;
        best = *scheme;
      }
    }
    return best;
  }

  /// The elements that would go through collectives. An all-reduce sends each twice.
  int64_t movedBy(Operation* op, const Scheme& scheme) const {
    int64_t moved = scheme.partial ? 2 * countOf(op->getResult(0)) : 0;
    for (auto [operand, wanted] : llvm::zip(op->getOperands(), scheme.operands))
      if (const Placement held = plan_.placements.lookup(operand);
          !held.isWhole() && held != wanted)
        moved += countOf(operand);
    return moved;
  }

  /// Lets a sum or a concat of incomplete sums complete them all at once: the two input gradients
  /// of a gated MLP, or the chunks of a loss's.
  bool postponeSums(Operation* op) {
    if (!mlir::isa<AddOp, ConcatOp>(op))
      return false;
    SmallVector<Value> terms;
    for (Value operand : op->getOperands())
      if (!traceTerm(operand, terms))
        return false;
    for (Value term : terms) {
      plan_.terms.insert(term);
      plan_.placements.erase(term);
      if (Scheme& scheme = plan_.schemes[term.getDefiningOp()]; !scheme.partial)
        scheme = Scheme::whole(term.getDefiningOp());
    }
    if (llvm::any_of(terms, [&](Value term) { return layerEnds_.contains(term.getDefiningOp()); }))
      layerEnds_.insert(op);
    return true;
  }

  /// Appends the values from `value` back to an incomplete sum, if nothing else needs them.
  bool traceTerm(Value value, SmallVector<Value>& terms) const {
    for (; value.hasOneUse() && isFloat(value) && value.getDefiningOp();
         value = value.getDefiningOp()->getOperand(0)) {
      Operation* op = value.getDefiningOp();
      terms.push_back(value);
      if (plan_.schemes.at(op).partial) {
        auto matmul = mlir::dyn_cast<MatmulOp>(op);
        auto reduce = mlir::dyn_cast<ReduceOp>(op);
        return !(matmul && matmul.getBias()) && !(reduce && reduce.getReducer() != Reducer::sum);
      }
      if (!mlir::isa<ReshapeOp, TransposeOp>(op) && !convertsFloats(op))
        break;
    }
    return false;
  }

  /// Whether an incomplete sum is an activation that was summed along a weight's cut, as opposed to
  /// a row's statistic, a weight's gradient or the queues of a stack of experts.
  bool endsLayer(Operation* op, const Scheme& scheme) {
    if (mlir::isa<MatmulOp, GatherOp>(op) && rankOf(op->getResult(0)) == 2 &&
        !scheme.operands.front().sequence)
      layerEnds_.insert(op);
    return layerEnds_.contains(op);
  }

  /// Along time in [batch, time, ...], and along the rows of a matrix.
  Placement sequencePlacement(Value value) const {
    const ArrayRef<int64_t> shape = unflattenedShape(value);
    const int64_t axis = shape.size() > 2 ? 1 : 0;
    if (shape.size() < 2 || shape[axis] < ranks_)
      return {};
    return reshaped({axis, {shape[axis]}, true}, shape, shapeOf(value), ranks_)
        .value_or(Placement());
  }

  const Placement& wantedBy(mlir::OpOperand& use) const {
    return plan_.schemes.at(use.getOwner()).operands[use.getOperandNumber()];
  }

  void followUsers(Operation* op) {
    auto isWhole = [&](Value result) { return plan_.placements.lookup(result).isWhole(); };
    if (op->use_empty() || !llvm::all_of(op->getResults(), isWhole))
      return;
    mlir::OpOperand& first = *op->use_begin();
    const auto result = mlir::cast<mlir::OpResult>(first.get());
    const Placement wanted = wantedBy(first);
    if (wanted.isWhole())
      return;
    auto servesAll = [&](ArrayRef<Placement> results) {
      return llvm::all_of(op->getUses(), [&](mlir::OpOperand& use) {
        return wantedBy(use) == results[mlir::cast<mlir::OpResult>(use.get()).getResultNumber()];
      });
    };
    if (plan_.schemes.at(op).partial) {
      if (servesAll(wanted))
        plan_.placements[result] = wanted;
    } else if (const auto scheme = schemeGiving(result, wanted, ranks_);
               scheme && servesAll(scheme->results)) {
      adopt(op, *scheme);
    }
  }

  const StatePlacements& states_;
  int64_t ranks_;
  bool sequenceParallel_;
  Plan plan_;
  llvm::DenseSet<Operation*> layerEnds_;
};

} // namespace

Plan propagate(Function entry, const StatePlacements& states, int64_t ranks,
               bool sequenceParallel) {
  return Propagator(states, ranks, sequenceParallel).run(entry.front());
}

} // namespace ingot::passes::tensor
