#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <functional>

namespace ingot::passes {

/// Takes a module through the rest of the pipeline, and gives all the bytes that its program would
/// need on the device. If a pass fails it gives 0.
using Trial = std::function<int64_t(mlir::ModuleOp)>;

void choosePlan(mlir::ModuleOp module, const Trial& trial);

} // namespace ingot::passes
