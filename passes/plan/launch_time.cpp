#include "passes/plan/launch_time.h"

#include "ir/memory_space.h"
#include "passes/plan/cost_model.h"
#include "runtime/base/durations.h"
#include "runtime/base/ordered_route.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ingot::passes {

using namespace ingot::ir;

Cluster clusterOf(mlir::ModuleOp module) {
  const mlir::IntegerAttr node = kNodeRanks.of(module);
  const int64_t ranks = meshOf(module).ranks();
  return withUsualRates(
      {.gpu = Target::of(module).hasOwnMemory ? "h100" : "",
       .memory = UINT64_MAX,
       .ranksPerNode = static_cast<int>(node ? std::min(node.getInt(), ranks) : ranks)});
}

double LaunchTimes::secondsOf(Operation* op) const {
  if (mlir::isa<TransferOp>(op))
    return copySeconds(cluster_, static_cast<double>(bytesOf(op->getResult(0))));
  auto fusion = mlir::dyn_cast<FusionOp>(op);
  if (!fusion)
    return 0;
  Work work;
  for (Operation& part : *fusion.getBody())
    work.add(&part);
  for (const Value result : op->getResults())
    work.memoryBytes += static_cast<double>(bytesOf(result));
  // A lookup reads only the rows that it picks.
  const double most = fusion.getKind() == FusionKind::gather ? work.memoryBytes : HUGE_VAL;
  for (const Value operand : op->getOperands())
    work.memoryBytes += std::min(static_cast<double>(bytesOf(operand)), most);
  // The host's kernels only stream through its memory, which is about as slow as its link.
  return placeOf(op) == Place::host ? work.memoryBytes / rates_.hostBytes : work.seconds(rates_);
}

double LaunchTimes::secondsOfBucket(ArrayRef<Operation*> bucket) const {
  int64_t bytes = 0;
  for (Operation* op : bucket)
    bytes += exchangedBytes(op);
  const auto [stride, size] = mlir::cast<Collective>(bucket.front()).group();
  if (mlir::isa<OrderedSumOp>(bucket.front()))
    return orderedSumSeconds(cluster_, bytes, stride, size);
  const ExchangeKind kind = llvm::TypeSwitch<Operation*, ExchangeKind>(bucket.front())
                                .Case([](AllGatherOp) { return ExchangeKind::allGather; })
                                .Case([](AllToAllOp) { return ExchangeKind::allToAll; })
                                .Case([](ReduceScatterOp) { return ExchangeKind::reduceScatter; })
                                .Case([](AllReduceOp) { return ExchangeKind::allReduce; });
  return collectiveSeconds(cluster_, kind, static_cast<double>(bytes), stride, size);
}

} // namespace ingot::passes
