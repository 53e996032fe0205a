// As in FSDP, a sharded weight is all-gathered just before the forward pass first needs it, in the
// type that the pass uses. The backward pass gathers the weight again, so that it takes memory only
// around its layer, unless a memory budget has room to keep it.

#include "ir/transforms/copier.h"
#include "passes/sharding/data/shards.h"

namespace ingot::passes {
namespace {

class Gatherer {
public:
  Gatherer(Function entry, const HeldStates& states)
      : entry_(entry), states_(states), b_(entry.getLoc(), entry.getContext()),
        hasBudget_(kMemory.of(entry->getParentOp()).getBudget() > 0) {}

  void run() {
    for (GatherOp lookup : llvm::to_vector(entry_.getOps<GatherOp>()))
      roundTableInstead(lookup);

    std::array copiers = {Copier(b_), Copier(b_)};
    for (const bool backward : {false, true})
      copiers.at(backward).leaf = [=, this](Value value) { return leaf(value, backward); };
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(entry_.front()))) {
      if (isFormOfWeight(op)) {
        forms_.insert(op->getResult(0));
        continue;
      }
      b_.setInsertionPoint(op);
      for (mlir::OpOperand& use : op->getOpOperands())
        if (forms_.contains(use.get()))
          use.set(copiers.at(op->hasAttr(kBackward)).copy(use.get()));
    }
  }

private:
  /// The sharded parameter that `value` is read from, or null.
  StateOp shardRead(Value value) const {
    auto read = value.getDefiningOp<ReadOp>();
    HeldState held = read ? states_.lookup(read.getState()) : HeldState();
    return held.holding == Holding::shard && held.state.getRole() == Role::parameter ? held.state
                                                                                     : nullptr;
  }

  static bool narrows(Operation* op) {
    return mlir::isa<CastOp>(op) && isHalf(elementOf(op->getResult(0)));
  }

  /// Rounding the rows that a lookup picks gives the bits of picking from the rounded table.
  void roundTableInstead(GatherOp lookup) const {
    if (!shardRead(lookup.getTable()) || !lookup->hasOneUse() || !narrows(*lookup->user_begin()))
      return;
    Operation* rounding = *lookup->user_begin();
    Builder b = Builder::before(lookup);
    const Value rows = rounding->getResult(0);
    const Value table = b.cast(lookup.getTable(), elementOf(rows));
    rounding->replaceAllUsesWith(b.make<GatherOp>(rows.getType(), table, lookup.getIndices()));
  }

  /// A sharded weight, or one that is only rounded, rearranged or padded.
  bool isFormOfWeight(Operation* op) const {
    if (mlir::isa<ReadOp>(op))
      return shardRead(op->getResult(0));
    auto isForm = [&](Value value) { return forms_.contains(value); };
    return mlir::isa<View, CastOp, ConcatOp>(op) && llvm::any_of(op->getOperands(), isForm) &&
           llvm::all_of(op->getOperands(), [&](Value x) { return isForm(x) || splatOf(x); });
  }

  /// The gathered weight for a read or its rounding; null for any other form, which is copied.
  Value leaf(Value value, bool backward) {
    if (!forms_.contains(value))
      return value;
    Operation* op = value.getDefiningOp();
    const StateOp state = shardRead(narrows(op) ? op->getOperand(0) : value);
    if (!state)
      return {};
    const bool isKept = hasBudget_ && !state->hasAttr(kRegathered);
    Value& whole = gathered_[{state, elementOf(value), backward && !isKept}];
    if (!whole) {
      Builder b(op->getLoc(), &*b_.getInsertionPoint());
      if (backward)
        b.addAttribute(kBackward);
      const MeshAxes axes = replicaAxesOf(state);
      const Value all = allGather(b, b.cast(b.read(state), elementOf(value)), axes);
      whole = shardsOf(b, value, axes).join(overlapped(all, kPrefetched));
    }
    return whole;
  }

  Function entry_;
  const HeldStates& states_;
  Builder b_;
  bool hasBudget_;
  llvm::DenseSet<Value> forms_;
  /// By state, type and whether it is for the backward pass.
  llvm::DenseMap<std::tuple<Operation*, Type, int>, Value> gathered_;
};

} // namespace

void gatherWeights(Function entry, const HeldStates& states) {
  if (meshOf(entry).ranks(kReplicaAxes) == 1)
    return;
  for (ReadOp read : llvm::to_vector(entry.getOps<ReadOp>())) {
    if (const HeldState held = states.lookup(read.getState()); held.holding == Holding::allShards) {
      Builder b = Builder::before(read);
      read.replaceAllUsesWith(shardsOf(b, read, held.axes).join(b.read(held.state)));
    }
  }
  Gatherer(entry, states).run();
}

} // namespace ingot::passes
