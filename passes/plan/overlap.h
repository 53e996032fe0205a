// The ops that overlap with kernels; passes/schedule/list_scheduler.h decides when they run.
#pragma once

#include "ir/memory_space.h"

namespace ingot::passes {

/// Whether an op is no kernel, and runs on a stream of its own.
inline bool isAsynchronous(mlir::Operation* op) {
  return mlir::isa_and_nonnull<ir::Collective, ir::TransferOp>(op);
}

} // namespace ingot::passes
