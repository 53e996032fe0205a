// In one run of an entry, the data ranks work on consecutive micro-batches. Adding their terms in
// the order of the ranks is therefore the order in which one rank would add them.

#include "passes/plan/overlap.h"
#include "passes/sharding/data/shards.h"

namespace ingot::passes {
namespace {

/// [ranks, ...]: each rank's term, for what this rank holds of the state.
Value termsOf(Builder& b, Value term, StateOp state, const HeldState* held) {
  if (!held)
    return allGather(b, term, copiesOf(state));
  const Value shards = held->cut.padded(b, term);
  if (Sharding::of(state->getParentOfType<mlir::ModuleOp>()).nativeReduction)
    return reduceScatter(b, shards, held->cut.group);
  return allToAll(b, shards, held->cut.group);
}

/// The terms that this rank adds for an accumulation, in order.
SmallVector<Value> exchange(Builder& b, Value term, StateOp state, const HeldState* held) {
  if (held ? held->holding == Holding::ownSum : copiesOf(state).size == 1)
    return {term};
  Value all = termsOf(b, term, state, held);
  kDeferred.set(all.getDefiningOp());
  const auto type = mlir::cast<mlir::ShapedType>(state.getType());
  all = b.reshape(all, {countOf(all) / type.getNumElements(), type.getNumElements()});
  return llvm::map_to_vector(llvm::seq(shapeOf(all)[0]), [&](int64_t rank) -> Value {
    return b.reshape(b.slice(all, 0, rank, 1), type.getShape());
  });
}

} // namespace

void exchangeTerms(Function entry, Symbols& symbols, const HeldStates& states) {
  for (AccumulateOp op : llvm::make_early_inc_range(entry.getOps<AccumulateOp>())) {
    Builder b = Builder::before(op);
    const StateOp state = symbols.state(op.getState());
    const SmallVector<Value> terms = exchange(b, op.getValue(), state, heldBy(states, op));
    Term total = b.select(op.getFirst(), terms.front(), b.read(state) + terms.front());
    for (const Value term : llvm::drop_begin(terms))
      total = total + term;
    b.write(state, total);
    op.erase();
  }
}

} // namespace ingot::passes
