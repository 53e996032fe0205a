#include "ir/transforms/ordering.h"

#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <queue>

namespace ingot::ir {

llvm::SmallVector<mlir::Operation*> sortByDependence(mlir::Block& block,
                                                     llvm::ArrayRef<Precedence> precedences) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  llvm::DenseMap<mlir::Operation*, size_t> positions;
  for (auto [position, op] : llvm::enumerate(ops))
    positions[op] = position;

  std::vector<llvm::SmallVector<size_t>> successors(ops.size());
  std::vector<int> waitingFor(ops.size());
  auto addEdge = [&](mlir::Operation* from, mlir::Operation* to) {
    successors[positions.at(from)].push_back(positions.at(to));
    ++waitingFor[positions.at(to)];
  };
  for (mlir::Operation* op : ops)
    for (mlir::Value operand : op->getOperands())
      if (mlir::Operation* producer = operand.getDefiningOp())
        addEdge(producer, op);
  for (auto [first, second] : precedences)
    addEdge(first, second);

  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t position = 0; position < ops.size(); ++position)
    if (waitingFor[position] == 0)
      ready.push(position);
  llvm::SmallVector<mlir::Operation*> sorted;
  while (!ready.empty()) {
    const size_t position = ready.top();
    ready.pop();
    sorted.push_back(ops[position]);
    for (size_t successor : successors[position])
      if (--waitingFor[successor] == 0)
        ready.push(successor);
  }

  llvm::erase_if(ops, [&](mlir::Operation* op) { return waitingFor[positions.at(op)] == 0; });
  if (ops.empty())
    for (mlir::Operation* op : sorted)
      op->moveBefore(block.getTerminator());
  return ops;
}

llvm::SmallVector<mlir::Operation*> opsBehind(mlir::ValueRange roots,
                                              const llvm::DenseSet<mlir::Operation*>* within) {
  llvm::SmallVector<mlir::Operation*> ops;
  llvm::DenseSet<mlir::Operation*> seen;
  llvm::SmallVector<std::pair<mlir::Operation*, bool>> stack;
  const auto push = [&](mlir::ValueRange values) {
    for (const mlir::Value value : llvm::reverse(values))
      if (mlir::Operation* op = value.getDefiningOp(); op && (!within || within->contains(op)))
        stack.emplace_back(op, false);
  };
  push(roots);
  while (!stack.empty()) {
    if (const auto [op, isReady] = stack.pop_back_val(); isReady) {
      ops.push_back(op);
    } else if (seen.insert(op).second) {
      stack.emplace_back(op, true);
      push(op->getOperands());
    }
  }
  return ops;
}

void eraseDeadOps(mlir::Block& block) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
}

} // namespace ingot::ir
