#include "passes/offload/sides.h"

#include "passes/passes.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/MapVector.h>

namespace ingot::passes {
namespace {

/// An update's reductions have the CPU's order on every device.
bool hasTheSameBitsAnywhere(Operation* op, bool isUpdate) {
  return op->hasTrait<Exact>() || (isUpdate && mlir::isa<ReduceOp>(op));
}

/// Scalars are worked out on the device, once for all the clusters that need them.
bool mayMove(Operation* op, bool isUpdate) {
  return hasTheSameBitsAnywhere(op, isUpdate) && !followsOperand(op) &&
         (countOf(op->getResult(0)) > 1 || mlir::isa<ReduceOp, SliceOp, GatherOp>(op));
}

/// A cluster ends where the data gets smaller, or is yet to get larger.
bool continuesCluster(Value operand) {
  const Value source = sourceOf(operand);
  return countOf(source) > 1 && countOf(source) >= countOf(operand) &&
         !mlir::isa_and_nonnull<ReduceOp, GatherOp>(source.getDefiningOp());
}

struct Cluster {
  SmallVector<Operation*> ops;
  /// The values that enter or leave it, each with the op on the outside; null for the caller.
  SmallVector<std::pair<Value, Operation*>> border;
};

/// A cluster that is not placed yet counts as the device's.
Place cheaperSide(const Cluster& cluster) {
  llvm::SmallDenseSet<std::pair<Value, int>> counted;
  int64_t ifOnHost = 0;
  int64_t ifOnDevice = 0;
  for (auto [value, outside] : cluster.border) {
    const bool isOnHost = outside && placeOf(outside) == Place::host;
    // Any kernel on the host needs a few scalars, which must not tip the balance.
    if (counted.insert({value, isOnHost}).second && (isOnHost || countOf(value) > 1))
      (isOnHost ? ifOnDevice : ifOnHost) += bytesOf(value);
  }
  return ifOnDevice > 0 && ifOnHost <= ifOnDevice ? Place::host : Place::device;
}

} // namespace

bool followsOperand(Operation* op) {
  return mlir::isa_and_nonnull<View>(op) &&
         2 * countOf(op->getResult(0)) > countOf(op->getOperand(0));
}

Value sourceOf(Value value) {
  while (followsOperand(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

bool isMadeAnywhere(Value value) { return splatOf(value) || value.getDefiningOp<IotaOp>(); }

void chooseSides(Function entry, bool isUpdate) {
  const Scans scans(entry.front());
  llvm::EquivalenceClasses<Operation*> classes;
  for (Operation& op : entry.front()) {
    if (!mayMove(&op, isUpdate) || scans.varies(&op))
      continue;
    classes.insert(&op);
    for (Value operand : op.getOperands())
      if (Operation* source = sourceOf(operand).getDefiningOp();
          classes.contains(source) && continuesCluster(operand))
        classes.unionSets(source, &op);
  }
  auto leaderOf = [&](Operation* op) {
    return classes.contains(op) ? classes.getLeaderValue(op) : nullptr;
  };

  llvm::MapVector<Operation*, Cluster> clusters; // The one that ends last comes first.
  for (Operation& op : llvm::reverse(entry.front()))
    if (Operation* leader = leaderOf(&op))
      clusters[leader].ops.push_back(&op);
  for (Operation& op : entry.front()) {
    if (followsOperand(&op))
      continue;
    for (Value operand : op.getOperands()) {
      const Value source = sourceOf(operand);
      Operation* from = leaderOf(source.getDefiningOp());
      Operation* to = leaderOf(&op);
      if (from == to || isMadeAnywhere(source))
        continue;
      if (from)
        clusters[from].border.emplace_back(source, &op);
      if (to)
        clusters[to].border.emplace_back(source, source.getDefiningOp());
    }
  }
  for (const auto& [leader, cluster] : llvm::reverse(clusters)) {
    const Place place = cheaperSide(cluster);
    for (Operation* op : cluster.ops)
      setPlace(op, place);
  }
}

} // namespace ingot::passes
