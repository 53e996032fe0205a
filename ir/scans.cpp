#include "ir/scans.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/MapVector.h>

namespace ingot::ir {
namespace {

bool leavesLoop(Operation* op) { return mlir::isa<EndScanOp, StackOp, LastOp>(op); }

} // namespace

EndScanOp endOf(Value scan) {
  for (Operation* user : scan.getUsers())
    if (auto end = mlir::dyn_cast<EndScanOp>(user))
      return end;
  return nullptr;
}

Scans::Scans(mlir::Block& block)
    : Scans(llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {}

// An explicit stack, because a graph can be deeper than the call stack.
Scans::Scans(SmallVector<Operation*> ops) {
  if (llvm::none_of(ops, llvm::IsaPred<EndScanOp>)) {
    order_ = std::move(ops);
    return;
  }
  for (auto [position, op] : llvm::enumerate(ops))
    positions_[op] = position;
  findVarying(ops);

  llvm::DenseSet<Operation*> seen;
  SmallVector<std::pair<Operation*, bool>> stack;
  for (Operation* op : llvm::reverse(ops))
    if (!varies(op))
      stack.emplace_back(op, false);
  while (!stack.empty()) {
    const auto [op, isReady] = stack.pop_back_val();
    if (isReady) {
      if (auto end = mlir::dyn_cast<EndScanOp>(op))
        addLoop(end);
      order_.push_back(op);
    } else if (seen.insert(op).second) {
      stack.emplace_back(op, true);
      const SmallVector<Operation*> predecessors = predecessorsOf(op);
      for (Operation* predecessor : llvm::reverse(predecessors))
        stack.emplace_back(predecessor, false);
    }
  }
}

void Scans::findVarying(ArrayRef<Operation*> ops) {
  for (Operation* op : ops) {
    if (mlir::isa<ScanOp>(op) ? positions_.contains(endOf(op->getResult(0)))
                              : !leavesLoop(op) && llvm::any_of(op->getOperands(),
                                                                [&](Value x) { return varies(x); }))
      varying_.insert(op);
  }
  // A copy that fills a place of each step must run in each step, whatever it copies.
  for (Operation* op : ops) {
    if (!mlir::isa<EndScanOp, StackOp>(op) && !(mlir::isa<ConcatOp>(op) && varies(op)))
      continue;
    for (const Value operand : op->getOperands())
      if (mlir::isa_and_nonnull<CopyOp, FusionOp>(operand.getDefiningOp()) && operand.hasOneUse())
        varying_.insert(operand.getDefiningOp());
  }
}

SmallVector<StackOp> Scans::stacksOf(EndScanOp end) const {
  SmallVector<StackOp> stacks;
  for (Operation* user : end->getUsers())
    if (mlir::isa<StackOp>(user) && positions_.contains(user))
      stacks.push_back(mlir::cast<StackOp>(user));
  llvm::sort(stacks, [&](StackOp a, StackOp b) { return positions_.at(a) < positions_.at(b); });
  return stacks;
}

llvm::SetVector<Operation*> Scans::coneOf(EndScanOp end) const {
  llvm::SetVector<Operation*> cone;
  const auto reach = [&](Operation* user) {
    for (const Value operand : user->getOperands())
      if (varies(operand))
        cone.insert(operand.getDefiningOp());
  };
  reach(end);
  llvm::for_each(stacksOf(end), reach);
  for (size_t next = 0; next < cone.size();)
    reach(cone[next++]);
  return cone;
}

/// The ops that run once and must come before `op`. An end stands for its whole loop.
SmallVector<Operation*> Scans::predecessorsOf(Operation* op) const {
  SmallVector<Operation*> predecessors;
  const auto addProducers = [&](Operation* user) {
    for (const Value operand : user->getOperands())
      if (Operation* producer = operand.getDefiningOp();
          producer != op && positions_.contains(producer) && !varies(producer))
        predecessors.push_back(producer);
  };
  addProducers(op);
  auto end = mlir::dyn_cast<EndScanOp>(op);
  if (!end)
    return predecessors;
  llvm::for_each(stacksOf(end), addProducers);
  for (Operation* part : coneOf(end)) {
    addProducers(part);
    if (mlir::isa<ScanOp>(part) && part->getResult(0) != end.getScan())
      predecessors.push_back(endOf(part->getResult(0)));
  }
  llvm::sort(predecessors,
             [&](Operation* a, Operation* b) { return positions_.at(a) < positions_.at(b); });
  return predecessors;
}

void Scans::addLoop(EndScanOp end) {
  Loop& loop = loops_.emplace_back();
  loop.scan = end.getScan().getDefiningOp<ScanOp>();
  loop.end = end;
  loop.stacks = stacksOf(end);
  ends_[end] = &loop;
  for (const Value earlier : loop.scan.getAfter())
    loop.earlier.insert(&loopEndedBy(earlier));
  for (Operation* op : coneOf(end)) {
    if (const auto [owner, isNew] = owners_.try_emplace(op, &loop); !isNew)
      loop.earlier.insert(owner->second);
    else if (op != loop.scan)
      loop.body.push_back(op);
  }
  llvm::sort(loop.body,
             [&](Operation* a, Operation* b) { return positions_.at(a) < positions_.at(b); });
  order_.push_back(loop.scan);
  order_.append(loop.body);
}

std::vector<SmallVector<const Loop*>> Scans::families() const {
  llvm::EquivalenceClasses<const Loop*> classes;
  for (const Loop& loop : loops_) {
    classes.insert(&loop);
    for (const Loop* earlier : loop.earlier)
      classes.unionSets(earlier, &loop);
  }
  llvm::MapVector<const Loop*, SmallVector<const Loop*>> byLeader;
  for (const Loop& loop : loops_)
    byLeader[classes.getLeaderValue(&loop)].push_back(&loop);
  const auto members = llvm::make_second_range(byLeader);
  return {members.begin(), members.end()};
}

void Scans::arrange(mlir::Block& block) const {
  if (loops_.empty())
    return;
  for (Operation* op : order_)
    op->moveBefore(block.getTerminator());
}

mlir::LogicalResult Scans::verify(mlir::Block& block) const {
  for (Operation& op : block) {
    const bool isOpen = mlir::isa<ScanOp>(op) && !varies(&op);
    if (isOpen || (op.getNumResults() == 0 &&
                   llvm::any_of(op.getOperands(), [&](Value x) { return varies(x); })))
      return mlir::emitError(op.getLoc(), "a tensor of a scan's body is used outside the scan; "
                                          "return it from the body");
  }
  for (const Loop& loop : loops_)
    for (const Loop* earlier : loop.earlier)
      if (earlier->steps() != loop.steps())
        return ScanOp(loop.scan).emitOpError("reads the values of a loop of another length");
  return mlir::success();
}

} // namespace ingot::ir
