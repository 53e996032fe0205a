#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <cstdint>

namespace ingot::passes {

/// Adds to the plan's decisions what lies and runs on the host, and what that moves. `savedBytes`
/// are the activations of one micro-batch that wait there.
void reportOffload(mlir::ModuleOp module, int64_t savedBytes);

} // namespace ingot::passes
