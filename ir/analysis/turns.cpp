#include "ir/analysis/turns.h"

#include "ir/memory_space.h"
#include "runtime/base/timetable.h"

namespace ingot::ir {
namespace {

/// The turn that the split has fixed for a message or a write.
std::optional<int64_t> givenTurnOf(Operation* op) {
  const auto turn = isMessage(op) || mlir::isa<WriteOp>(op) ? kTurn.of(op) : nullptr;
  return turn ? std::optional(turn.getInt()) : std::nullopt;
}

/// The split may also have given a reduction a turn that it must not come after.
int64_t deadlineOf(Operation* op) {
  int64_t deadline = INT64_MAX;
  op->walk([&](ReduceOp reduce) {
    if (const mlir::IntegerAttr turn = kTurn.of(reduce))
      deadline = std::min(deadline, turn.getInt());
  });
  return deadline;
}

int64_t lastTurnOf(Function function) {
  if (phaseOf(function) == Phase::accumulate)
    return static_cast<int64_t>(kPipelining.of(function->getParentOp()).getSplitsBackward()
                                    ? Turn::weights
                                    : Turn::backward);
  int64_t last = 0;
  for (Operation& op : function.front())
    last = std::max(last, givenTurnOf(&op).value_or(0));
  return last;
}

} // namespace

Turns::Turns(Function function, const Scans& scans) {
  if (!function->hasAttr(kModelChunk))
    return;
  const int64_t last = lastTurnOf(function);
  turns_[function.front().getTerminator()] = last;
  for (Operation* op : llvm::reverse(scans.order())) {
    int64_t turn = std::min(last, deadlineOf(op));
    for (Operation* user : op->getUsers())
      turn = std::min(turn, turns_.lookup_or(user, last));
    const Loop* loop = scans.loopOf(op);
    turns_[op] = loop ? turns_.at(loop->end) : givenTurnOf(op).value_or(turn);
  }
}

void orderByTurn(Function function, const Scans& scans) {
  if (!function->hasAttr(kModelChunk))
    return;
  const Turns turns(function, scans);
  auto ops = llvm::to_vector(llvm::make_pointer_range(function.front().without_terminator()));
  llvm::DenseMap<Operation*, size_t> positions;
  for (auto [position, op] : llvm::enumerate(ops))
    positions[op] = position;
  std::ranges::sort(ops, {}, [&](Operation* op) {
    return std::tuple(turns.of(op), !mlir::isa<ReceiveOp>(op), mlir::isa<SendOp>(op),
                      positions.at(op));
  });
  for (Operation* op : ops) {
    op->moveBefore(function.front().getTerminator());
    if (mlir::isa<FusionOp, Collective, TransferOp>(op))
      kTurn.set(op, turns.of(op));
  }
}

} // namespace ingot::ir
