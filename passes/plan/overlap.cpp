#include "passes/plan/overlap.h"

#include "ir/sharding.h"
#include "ir/transforms/block_order.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"

#include <llvm/ADT/MapVector.h>

namespace ingot::passes {
namespace {

using Bucket = SmallVector<Operation*>;
/// Buckets of ops that are alike, in the order they start.
using Series = std::vector<Bucket>;

bool isMarked(Operation* op) {
  return isAsynchronous(op) && (op->hasAttr(kPrefetched) || op->hasAttr(kDeferred));
}

Operation* firstUserOf(Operation* op, const BlockOrder& order) {
  return *llvm::min_element(op->getUsers(),
                            [&](Operation* a, Operation* b) { return order.isBefore(a, b); });
}

/// The length of the longest chain of marked ops that each op ends. Two marked ops of one level do
/// not depend on each other.
llvm::DenseMap<Operation*, int64_t> levelsOf(Function entry) {
  llvm::DenseMap<Operation*, int64_t> levels;
  for (Operation& op : entry.front()) {
    int64_t level = 0;
    for (Value operand : op.getOperands())
      level = std::max(level, levels.lookup(operand.getDefiningOp()));
    levels[&op] = level + (isMarked(&op) ? 1 : 0);
  }
  return levels;
}

std::vector<Series> intoBuckets(Function entry, ArrayRef<Operation*> ops) {
  const int64_t limit = parallelismOf(entry).getBucketBytes();
  const auto levels = levelsOf(entry);
  struct Filling {
    Series series;
    int64_t bytes = 0;
  };
  llvm::MapVector<std::tuple<mlir::OperationName, mlir::Attribute, Type, int64_t>, Filling> kinds;
  for (Operation* op : ops) {
    const Value result = op->getResult(0);
    Filling& kind =
        kinds[{op->getName(), op->getPropertiesAsAttribute(), elementOf(result), levels.at(op)}];
    const int64_t bytes = std::max(bytesOf(result), bytesOf(op->getOperand(0)));
    kind.bytes += bytes;
    if (kind.series.empty() || kind.bytes > limit) {
      kind.series.emplace_back();
      kind.bytes = bytes;
    }
    kind.series.back().push_back(op);
  }
  std::vector<Series> all;
  for (auto& kind : kinds)
    all.push_back(std::move(kind.second.series));
  return all;
}

/// A bucket starts when it is full, and its users run when the one `distance` later is.
void defer(const Series& series, size_t distance, BlockOrder& order) {
  for (const Bucket& bucket : series)
    for (Operation* op : llvm::drop_end(bucket))
      order.moveBefore(op, bucket.back());
  SmallVector<std::pair<Operation*, Operation*>> moves;
  for (auto [index, bucket] : llvm::enumerate(series)) {
    Operation* next = index + distance < series.size()
                          ? series[index + distance].front()
                          : bucket.front()->getBlock()->getTerminator();
    for (Operation* op : bucket)
      for (Operation* user : op->getUsers())
        if (order.isBefore(user, next) && !isAsynchronous(user))
          moves.emplace_back(user, next);
  }
  for (auto [user, next] : moves)
    order.moveBefore(user, next);
}

/// Moves up what an op needs before `place`, if that is only state, and kernels and transfers
/// that round it and bring it from the host.
void hoistOperands(Operation* op, Operation* place, BlockOrder& order) {
  for (Value operand : op->getOperands()) {
    Operation* source = operand.getDefiningOp();
    if (!source || order.isBefore(source, place) || source == place)
      continue;
    auto isState = [](Value value) {
      return value.getDefiningOp<ReadOp>() || placeOf(value) == Place::host;
    };
    if (!llvm::all_of(source->getOperands(), isState))
      continue;
    hoistOperands(source, place, order);
    order.moveBefore(source, place);
  }
}

/// A bucket starts just before the one `distance` ahead of it is first used.
void prefetch(const Series& series, size_t distance, BlockOrder& order) {
  const auto firstUsers = llvm::map_to_vector(
      series, [&](const Bucket& bucket) { return firstUserOf(bucket.front(), order); });
  for (auto [index, bucket] : llvm::enumerate(series)) {
    Operation* place = firstUsers[index - std::min(index, distance)];
    for (Operation* op : bucket)
      hoistOperands(op, place, order);
    for (Operation* op : bucket)
      order.moveBefore(op, place);
  }
}

} // namespace

Buckets overlapWithKernels(Function entry) {
  const size_t distance = entry->getParentOp()->hasAttr(kUnoverlapped) ? 0 : 1;
  Buckets buckets;
  auto place = [&](ArrayRef<Operation*> ops, void (*move)(const Series&, size_t, BlockOrder&)) {
    if (ops.empty())
      return;
    BlockOrder order(entry.front());
    for (const Series& series : intoBuckets(entry, ops)) {
      move(series, distance, order);
      for (const Bucket& bucket : series)
        for (Operation* op : bucket)
          buckets[op] = bucket.front();
    }
    sortByDependence(entry.front());
  };
  auto marked = [&](llvm::StringRef mark) {
    Bucket ops;
    for (Operation& op : entry.front())
      if (isAsynchronous(&op) && op.hasAttr(mark))
        ops.push_back(&op);
    return ops;
  };

  place(marked(kDeferred), defer);
  // Deferring moves kernels down, so only now is it known when each needs its operands.
  Bucket prefetched = marked(kPrefetched);
  const BlockOrder order(entry.front());
  llvm::DenseMap<Operation*, Operation*> firstUsers;
  for (Operation* op : prefetched)
    firstUsers[op] = firstUserOf(op, order);
  llvm::sort(prefetched, [&](Operation* a, Operation* b) {
    return firstUsers.at(a) == firstUsers.at(b)
               ? order.isBefore(a, b)
               : order.isBefore(firstUsers.at(a), firstUsers.at(b));
  });
  place(prefetched, prefetch);
  return buckets;
}

} // namespace ingot::passes
