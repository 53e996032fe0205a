// An entry point as the list scheduler sees it: tasks on streams, and what each must follow.
#pragma once

#include "ir/scans.h"
#include "ir/transforms/ordering.h"

#include <vector>

namespace ingot::passes {

/// Those of a program, and `none` for ops that only name bytes, such as reads and concats.
enum class Stream : uint8_t { none, compute, collective, toHost, toDevice, host };
inline constexpr size_t kStreamCount = 6;

/// An op, a whole loop, or a bucket of collectives.
struct StreamTask {
  bool isBesideKernels() const { return stream > Stream::compute; }

  llvm::SmallVector<mlir::Operation*, 1> ops;
  Stream stream = Stream::none;
  /// It has no place of its own, and starts when its users need it to: a gather, a transfer to the
  /// device or of a state, or what only prepares the operand of a collective or a transfer.
  bool isLazy = false;
  /// Its users can wait, and other kernels may pass them meanwhile.
  bool isDeferred = false;
  /// Of the tasks that are ready and not lazy, the one with the least goes first.
  int64_t priority = 0;
  double seconds = 0;
  /// The transient bytes that it takes while it is under way; a kernel's are its results.
  int64_t bytes = 0;
  /// Positions among the tasks.
  llvm::SmallVector<unsigned, 4> before, after;
};

/// `ops` are fused and stand in a row, in an order that respects their values, their loops and the
/// precedences. No `pinned` kernel is lazy.
std::vector<StreamTask> tasksOf(llvm::ArrayRef<mlir::Operation*> ops, const ir::Scans& scans,
                                llvm::ArrayRef<ir::Precedence> precedences,
                                const llvm::DenseSet<mlir::Operation*>& pinned);

Stream streamOf(mlir::Operation* op);

} // namespace ingot::passes
