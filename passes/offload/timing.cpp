#include "passes/offload/timing.h"

#include "ir/transforms/block_order.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"

#include <map>

namespace ingot::passes {
namespace {

bool isDeviceKernel(Operation* op) {
  return mlir::isa<FusionOp>(op) && placeOf(op) == Place::device;
}

/// Moves up the host's work for `op` too. An op that then stands before its operands is moved down
/// again later.
void hoistHostWork(Operation* op, Operation* place, BlockOrder& order) {
  for (Value operand : op->getOperands()) {
    Operation* source = operand.getDefiningOp();
    if (mlir::isa<TransferOp>(source) || order.isBefore(source, place))
      continue;
    hoistHostWork(source, place, order);
    order.moveBefore(source, place);
  }
}

} // namespace

llvm::DenseMap<Operation*, int64_t> kernelsBefore(Function entry) {
  llvm::DenseMap<Operation*, int64_t> counts;
  int64_t count = 0;
  for (Operation& op : entry.front()) {
    counts[&op] = count;
    count += isDeviceKernel(&op) ? 1 : 0;
  }
  return counts;
}

void prefetchFromHost(Function entry) {
  const auto kernels =
      llvm::filter_to_vector(llvm::make_pointer_range(entry.front()), isDeviceKernel);
  const auto times = kernelsBefore(entry);
  std::multimap<int64_t, TransferOp> needed;
  for (TransferOp transfer : entry.getOps<TransferOp>()) {
    int64_t first = INT64_MAX;
    for (Operation* user : transfer->getUsers())
      if (!mlir::isa<WriteOp>(user))
        first = std::min(first, times.at(user));
    if (placeOf(transfer.getResult()) == Place::device && first > 0 && first < INT64_MAX)
      needed.emplace(first, transfer);
  }
  if (needed.empty())
    return;
  BlockOrder order(entry.front());
  for (auto [first, transfer] : needed) {
    Operation* place = kernels[std::max<int64_t>(first - kTransferLead, 0)];
    hoistHostWork(transfer, place, order);
    order.moveBefore(transfer, place);
  }
  sortByDependence(entry.front());
}

} // namespace ingot::passes
