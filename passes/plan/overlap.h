// Overlaps communication with compute: moves collectives and transfers apart from their users, and
// joins them into buckets, so that data travels in few pieces while the kernels run. All of it is
// preference: the program writer orders the streams by the bytes that they touch.
#pragma once

#include "ir/memory_space.h"

namespace ingot::passes {

/// Whether an op of one operand and one result is no kernel, and runs on a stream of its own.
inline bool isAsynchronous(mlir::Operation* op) {
  return mlir::isa_and_nonnull<ir::Collective, ir::TransferOp>(op);
}

/// For each marked op, the first of those that it may start together with.
using Buckets = llvm::DenseMap<mlir::Operation*, mlir::Operation*>;

/// Needs fusions, and leaves the entry point in an order that respects its values.
Buckets overlapWithKernels(ir::Function entry);

} // namespace ingot::passes
