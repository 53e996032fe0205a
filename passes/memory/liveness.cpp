#include "passes/memory/liveness.h"

#include <numeric>

namespace ingot::passes {

using namespace ingot::ir;

namespace {

/// The last launch during which an op runs. Reusing its operands' bytes any sooner would make a
/// kernel wait for it.
int64_t endOf(Operation* op) {
  const mlir::IntegerAttr until = kUntil.of(op);
  return std::max(Liveness::launchOf(op), until ? until.getInt() : 0);
}

} // namespace

std::vector<int64_t> liveBytes(ArrayRef<LiveRange> ranges, int64_t times) {
  std::vector<int64_t> bytes(times + 1);
  for (const LiveRange& range : ranges) {
    bytes[range.first] += range.bytes;
    bytes[std::min(range.last, times - 1) + 1] -= range.bytes;
  }
  bytes.pop_back();
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

Liveness::Liveness(Function entry) : storage_(entry) {
  for (const Loop& loop : storage_.scans().loops())
    for (Operation* op : loop.body)
      if (op->hasAttr(kLaunch))
        spans_.try_emplace(&loop, launchOf(op), 0).first->second.second = launchOf(op);
  for (Operation& op : entry.front()) {
    if (isScanOp(&op) || mlir::isa<ConcatOp>(op))
      continue;
    for (const Value operand : op.getOperands())
      addUse(operand, &op);
    for (const Value result : op.getResults())
      if (!isLocal(result, &op))
        addUse(result, &op);
  }
}

bool Liveness::isLocal(Value value, Operation* op) const {
  const Loop* loop = storage_.scans().loopOf(op);
  const Value owner = storage_.ownerOf(value);
  return !loop || (storage_.scans().loopOf(owner) == loop && !storage_.hasSlot(owner));
}

void Liveness::addUse(Value value, Operation* op) {
  const int64_t end =
      isLocal(value, op) ? endOf(op) : spans_.at(storage_.scans().loopOf(op)).second;
  Uses& uses = uses_[storage_.ownerOf(value)];
  if (uses.lastUser == op)
    return;
  uses.beforeLast = std::max(uses.beforeLast, std::min(uses.last, end));
  if (end > uses.last)
    uses = {op, end, uses.beforeLast};
}

int64_t Liveness::firstUse(mlir::OpResult result) const {
  Operation* op = result.getOwner();
  return isLocal(result, op) ? launchOf(op) : spans_.at(storage_.scans().loopOf(op)).first;
}

int64_t Liveness::launchOf(Operation* op) {
  auto launch = kLaunch.of(op);
  return launch ? launch.getInt() : kAfterAll;
}

int64_t Liveness::lastUse(Value value, Operation* besides) const {
  const Uses uses = uses_.lookup(value);
  return besides == uses.lastUser ? uses.beforeLast : uses.last;
}

} // namespace ingot::passes
