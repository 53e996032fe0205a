// Lets what the forward pass saves for the backward pass wait in the host's memory, if the options
// ask for it. Needs fusions, since only they show what is saved and what is computed again. A value
// stays if it is small, or if it would have to come back as soon as it has left. As the last pass
// to move anything to the host, it also reports on them all.
//
//   %h = ingot.fusion (%x)            %h = ingot.fusion (%x)
//   ...                          =>   %saved = ingot.transfer %h {ingot.host}
//   ingot.fusion (%g, %h)             ...
//                                     ingot.fusion (%g, (ingot.transfer %saved))

#include "ir/memory_space.h"
#include "passes/offload/report.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

constexpr int64_t kLeastBytes = 1024;
/// A value stays unless it is idle for more than this many of the device's kernels.
constexpr int64_t kLeastIdleKernels = 12;

/// Numbers an entry point's ops by how many of the device's fusions come before each.
llvm::DenseMap<Operation*, int64_t> kernelsBefore(Function entry) {
  llvm::DenseMap<Operation*, int64_t> counts;
  int64_t count = 0;
  for (Operation& op : entry.front()) {
    counts[&op] = count;
    count += mlir::isa<FusionOp>(op) && placeOf(&op) == Place::device ? 1 : 0;
  }
  return counts;
}

/// A backward fusion may repeat forward ops, but not the other way round.
bool runsBackward(Operation* op) {
  return op
      ->walk([](Operation* part) {
        return part->hasAttr(kBackward) ? mlir::WalkResult::interrupt()
                                        : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// The forward pass's results on the device that depend on an input, and so are no form of a
/// weight.
SmallVector<Value> activationsOf(Function entry) {
  llvm::DenseSet<Value> dependent(entry.args_begin(), entry.args_end());
  const Scans scans(entry.front());
  SmallVector<Value> activations;
  for (Operation& op : entry.front()) {
    if (llvm::none_of(op.getOperands(), [&](Value x) { return dependent.contains(x); }))
      continue;
    dependent.insert_range(op.getResults());
    if (placeOf(&op) == Place::device && !runsBackward(&op) && !scans.varies(&op))
      llvm::append_range(activations, op.getResults());
  }
  return activations;
}

/// Returns the bytes that leave.
int64_t offloadSaved(Function entry) {
  int64_t bytes = 0;
  const auto times = kernelsBefore(entry);
  for (Value value : activationsOf(entry)) {
    SmallVector<Operation*> users(value.getUsers());
    llvm::sort(users, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
    Operation** const back = llvm::find_if(users, runsBackward);
    if (bytesOf(value) < kLeastBytes || back == users.end() || mlir::isa<ConcatOp, WriteOp>(*back))
      continue;
    Operation* last = back == users.begin() ? value.getDefiningOp() : back[-1];
    if (times.at(*back) - times.at(last) <= kLeastIdleKernels)
      continue;

    Builder b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    const Value saved = transfer(b, value);
    b.setInsertionPoint(*back);
    b.addAttribute(kBackward);
    const Value fetched = transfer(b, saved);
    for (Operation* user : llvm::make_range(back, users.end()))
      user->replaceUsesOfWith(value, fetched);
    bytes += bytesOf(value);
  }
  return bytes;
}

} // namespace

void offloadActivations(mlir::ModuleOp module) {
  int64_t most = 0;
  if (Target::of(module).hasOwnMemory && kOffload.of(module).getActivations())
    for (Function entry : entriesOf(module, Phase::accumulate))
      most = std::max(most, offloadSaved(entry));
  reportOffload(module, most);
}

} // namespace ingot::passes
