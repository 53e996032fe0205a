// In one run of an entry, the data ranks work on consecutive micro-batches. Adding their terms in
// the order of the ranks is therefore the order in which one rank would add them.

#include "ir/analysis/indexing.h"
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

void exchange(WriteOp write, StateOp state, const HeldState* held) {
  Builder b = Builder::before(write);
  auto sum = write.getValue().getDefiningOp<SelectOp>();
  if (!sum) {
    write.emitOpError("accumulates, but not by a select between a term and a sum");
    return;
  }
  Value terms = termsOf(b, sum.getIfTrue(), state, held);
  terms.getDefiningOp()->setDiscardableAttr(kDeferred, b.getUnitAttr());

  const Value earlier = b.read(state);
  terms = b.reshape(terms, {countOf(terms) / countOf(earlier), countOf(earlier)});
  auto term = [&](int64_t rank) { return b.reshape(b.slice(terms, 0, rank, 1), shapeOf(earlier)); };
  const Value first = term(0);
  Term total = b.select(stripViews(sum.getCondition()), first, b(earlier) + first);
  for (int64_t rank = 1; rank < shapeOf(terms)[0]; ++rank)
    total = total + term(rank);
  write.getValueMutable().assign(total);
}

} // namespace

void exchangeTerms(Function entry, Symbols& symbols, const HeldStates& states) {
  for (WriteOp write : entry.getOps<WriteOp>()) {
    const StateOp state = symbols.state(write.getState());
    const HeldState* held = heldBy(states, write);
    const bool isLocal = held ? held->holding == Holding::ownSum : copiesOf(state).size == 1;
    if (write->removeDiscardableAttr(kAccumulates) && !isLocal)
      exchange(write, state, held);
  }
}

} // namespace ingot::passes
