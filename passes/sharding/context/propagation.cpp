// During the sweeps, attention passes for an op that takes and gives parts of the sequence, which
// is all that its neighbours see of it. A third sweep finds the partial sums that only add up to a
// weight's gradient, and so need no collective of their own.

#include "passes/sharding/context/propagation.h"

#include "passes/sharding/propagator.h"

namespace ingot::passes::sharding {
namespace {

/// From an activation to its greatest magnitude, as fp8 needs it.
constexpr int kLookahead = 6;

/// A tensor group will split the heads into equal runs, so a context rank takes its part of each.
Scheme byHeads(Operation* attention) {
  return schemeByHeads(attention, MeshAxes::context, meshOf(attention).getTensor());
}

/// `byHeads`, but with the activations split along time. Statistics, masks and biases stay.
Scheme seenFromOutside(Operation* attention) {
  const auto alongTime = [](Value x) {
    return SplitAttr::get(x.getContext(), MeshAxes::context, 1, shapeOf(x)[1]);
  };
  Scheme scheme = byHeads(attention);
  auto gradient = mlir::dyn_cast<AttentionGradOp>(attention);
  for (const unsigned i : llvm::seq(gradient ? 4U : 3U))
    scheme.operands[i] = alongTime(attention->getOperand(i));
  if (gradient)
    scheme.operands[gradient.getDeltaMutable().getOperandNumber()] = alongTime(gradient.getDelta());
  for (const unsigned i : llvm::seq(gradient ? 3U : 1U))
    scheme.results[i] = alongTime(attention->getResult(i));
  return scheme;
}

class ContextPropagator final : Propagator {
public:
  ContextPropagator(Function function, ArrayRef<Operation*> attention, const Symbols& symbols)
      : Propagator(function, kLookahead), attention_(attention.begin(), attention.end()),
        symbols_(symbols) {}

  Plan run() && {
    sweep();
    for (Operation* op : attention_)
      plan.schemes[op] = byHeads(op);
    findSummands();
    for (Operation& op : entry.front())
      leavePartial(&op);
    return std::move(plan);
  }

private:
  void followOperands(Operation* op) override {
    if (attention_.contains(op))
      return adopt(op, seenFromOutside(op));
    const Scheme scheme = scans.varies(op) ? Scheme::replicated(op) : cheapestScheme(op);
    adopt(op, scheme);
    // A mixture's buffer of tokens, [experts, capacity, width], is split along the capacity.
    if (auto scatter = mlir::dyn_cast<ScatterAddOp>(op);
        scatter && scheme.partial && unflattenedShape(scatter).size() > 2)
      plan.splits[scatter] = sequenceSplit(scatter, MeshAxes::context);
  }

  /// Whether the op only moves or adds up the whole of this operand and its like.
  bool addsUp(mlir::OpOperand& use) const {
    Operation* op = use.getOwner();
    if (auto sum = mlir::dyn_cast<AccumulateOp>(op))
      return isFloat(use.get()) && isWeightGradient(symbols_.state(sum.getState()));
    return isFloat(use.get()) && !wantedBy(use) && !scans.varies(op) && givesPlainSum(op) &&
           (mlir::isa<View, ConcatOp, AddOp, SubOp, NegOp, ReduceOp, ScatterAddOp>(op) ||
            convertsFloats(op));
  }

  void findSummands() {
    const auto isSummand = [&](mlir::OpOperand& use) {
      Operation* op = use.getOwner();
      return addsUp(use) && (mlir::isa<AccumulateOp>(op) || summands_.contains(op->getResult(0)));
    };
    for (Operation& op : llvm::reverse(entry.front()))
      for (const Value result : op.getResults())
        if (!plan.splits.lookup(result) && llvm::all_of(result.getUses(), isSummand))
          summands_.insert(result);
  }

  void leavePartial(Operation* op) {
    const bool givesSum = plan.schemes.at(op).partial && givesPlainSum(op);
    const bool takesSum =
        llvm::any_of(op->getOperands(), [&](Value x) { return plan.partialSums.contains(x); });
    if (!givesSum && !takesSum && !mlir::isa<AccumulateOp>(op))
      return;
    for (const Value result : op->getResults())
      if (summands_.contains(result))
        plan.partialSums.insert(result);
    for (mlir::OpOperand& use : op->getOpOperands())
      if (addsUp(use) && !plan.partialSums.contains(use.get()))
        plan.countedOnce[&use] = MeshAxes::context;
  }

  llvm::DenseSet<Operation*> attention_;
  const Symbols& symbols_;
  /// The values that are only moved and added up, into weights' gradients.
  llvm::DenseSet<Value> summands_;
};

} // namespace

SmallVector<Operation*> attentionToSplit(Function entry) {
  const Scans scans(entry.front());
  return llvm::filter_to_vector(llvm::make_pointer_range(entry.front()), [&](Operation* op) {
    auto forward = mlir::dyn_cast<AttentionOp>(op);
    return (forward ? !forward.getPast() : mlir::isa<AttentionGradOp>(op)) && !scans.varies(op) &&
           !op->hasAttr(kExperts) && !op->hasAttr(kRouted);
  });
}

Plan propagateFrom(Function entry, ArrayRef<Operation*> attention, const Symbols& symbols) {
  return ContextPropagator(entry, attention, symbols).run();
}

} // namespace ingot::passes::sharding
