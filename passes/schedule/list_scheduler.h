// Overlaps collectives, transfers and the host's work with the device's kernels. It plays all
// streams on the cost model, and keeps the kernels in their order as far as it can:
//
// - A lazy task, such as a weight's gather, starts as late as still hides it.
// - A deferred one, such as a gradient's sum, starts at once, and its users wait until it is done.
// - While a kernel waits for any other, the next few that need little memory run in its place.
// - On each stream the lazy tasks in flight, and the others, take at most the bytes of two typical
//   ones. Under `kUnoverlapped` nothing is in flight beside a kernel.
//
// All of it is preference: the program writer orders the streams by the bytes that they touch.
#pragma once

#include "passes/schedule/tasks.h"

namespace ingot::passes {

struct Overlap {
  /// For each collective, the first of those that it starts together with.
  llvm::DenseMap<mlir::Operation*, mlir::Operation*> buckets;
  /// Each op beside the kernels, with the last op that it may still run beside.
  std::vector<std::pair<mlir::Operation*, mlir::Operation*>> spans;
};

/// Reorders `ops` among themselves, and adds to `overlap`; see `tasksOf`. If all are the device's
/// kernels, it changes nothing.
void overlapStreams(llvm::ArrayRef<mlir::Operation*> ops, const ir::Scans& scans,
                    llvm::ArrayRef<ir::Precedence> precedences,
                    const llvm::DenseSet<mlir::Operation*>& pinned, Overlap& overlap);

} // namespace ingot::passes
