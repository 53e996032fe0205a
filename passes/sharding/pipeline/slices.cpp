#include "passes/sharding/pipeline/slices.h"

namespace ingot::passes::pipeline {

Slices::Slices(Function entry, const Symbols& symbols, const Holders& holders)
    : entry_(entry), symbols_(symbols), units_(entry),
      chunks_(static_cast<int>(stagesOf(entry) *
                               (trains() ? kPipelining.of(entry->getParentOp()).getChunks() : 1))) {
  for (const Unit& unit : units_.all())
    reaches_.push_back(reachOf(unit, holders));
}

Slices::Reach Slices::reachOf(Value value) const {
  return value.getDefiningOp() ? reaches_[units_.of(value)]
                               : Reach{.chunks = Places(chunks_, true), .dependsOnInput = true};
}

Slices::Reach Slices::reachOf(const Unit& unit, const Holders& holders) const {
  Operation* op = unit.ops.front();
  Reach reach = {Places(chunks_, true)};
  if (auto handOver = mlir::dyn_cast<HandOverOp>(op))
    return {only(static_cast<int64_t>(handOver.getTo()))};
  if (auto read = mlir::dyn_cast<ReadOp>(op); read && !trains()) {
    if (holders.isSettled(read.getState()))
      reach.chunks = holders.of(read.getState());
    reach.travelsFreely = symbols_.state(read.getState()).getRole() == Role::report;
    return reach;
  }

  // The operand that is hardest to send: a loop's, or else a weight, or else the latest.
  std::optional<std::tuple<bool, bool, size_t>> anchor;
  for (const mlir::OpOperand* use : unit.uses) {
    const Reach operand = reachOf(use->get());
    reach.dependsOnInput |= operand.dependsOnInput;
    if (operand.travelsFreely || operand.chunks.all())
      continue;
    reach.chunks &= operand.chunks;
    anchor =
        std::max(anchor, std::optional(std::tuple(units_.isOfLoop(use->get()),
                                                  !operand.dependsOnInput, units_.of(use->get()))));
  }
  if (anchor && reach.chunks.none())
    reach.chunks.set(reaches_[std::get<2>(*anchor)].chunks.find_last());
  reach.travelsFreely = !trains() && mlir::isa<ReduceOp>(op) && countOf(op->getResult(0)) == 1;
  return reach;
}

Places Slices::returnersOf(unsigned result) const {
  Function entry = entry_;
  const bool isPosition = static_cast<bool>(entry.getResultAttr(result, kCheck));
  if (!isPosition && (result == 0 || !entry.getResultAttr(result - 1, kCheck)))
    return Places(chunks_, true);
  // The ranks tell each other of a bad index.
  const Value position = entry.front().getTerminator()->getOperand(result - (isPosition ? 0 : 1));
  const Reach reach = reachOf(position);
  return only(reach.chunks.find_first());
}

Places Slices::writersOf(WriteOp write, const Holders& holders) const {
  if (trains()) {
    const mlir::IntegerAttr home = kHome.of(symbols_.state(write.getState()));
    return only(home ? home.getInt() : 0);
  }
  const Places& held = holders.of(write.getState());
  const Places origin = reachOf(write.getValue()).chunks;
  return held.any() || origin.all() ? held : only(origin.find_first());
}

Places Slices::chooseRunners(size_t position, const Holders& holders) const {
  const Unit& unit = units_.all()[position];
  Operation* first = unit.ops.front();
  if (auto write = mlir::dyn_cast<WriteOp>(first))
    return writersOf(write, holders);
  Places users(chunks_);
  for (Operation* op : unit.ops)
    for (const Value result : op->getResults())
      users |= usersOf(result);
  if (users.none())
    return users;
  if (auto handOver = mlir::dyn_cast<HandOverOp>(first))
    return only(static_cast<int64_t>(handOver.getFrom()));
  // A broadcast is sent as its source.
  if (mlir::isa<View>(first) && countOf(first->getResult(0)) >= countOf(first->getOperand(0)))
    return users;
  const Places& able = reaches_[position].chunks;
  return users.anyCommon(able) ? users & able : only(able.find_first());
}

bool Slices::update(Holders& holders) {
  needs_.clear();
  runners_.resize(reaches_.size());
  for (mlir::OpOperand& result : entry_.front().getTerminator()->getOpOperands())
    need(result.get(), returnersOf(result.getOperandNumber()));
  const int64_t stages = stagesOf(entry_);
  bool hasGrown = false;
  for (const size_t position : llvm::reverse(llvm::seq(runners_.size()))) {
    const Unit& unit = units_.all()[position];
    const Places& runners = runners_[position] = chooseRunners(position, holders);
    for (const mlir::OpOperand* use : unit.uses)
      need(use->get(), runners);
    if (Operation* op = unit.ops.front(); mlir::isa<ReadOp, WriteOp>(op))
      for (const int chunk : runners.set_bits())
        hasGrown |= holders.add(op->getAttrOfType<mlir::FlatSymbolRefAttr>("state").getValue(),
                                chunk % stages);
  }
  return hasGrown;
}

} // namespace ingot::passes::pipeline
