#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <cstdint>

namespace ingot::codegen {

/// The device's transient bytes in use during the launch, of any entry point, that uses the most.
struct PeakContents {
  /// Of a module with a memory plan.
  static PeakContents of(mlir::ModuleOp module);

  /// What the forward pass has made for the backward pass, and the rest.
  int64_t saved = 0;
  int64_t temporary = 0;
};

} // namespace ingot::codegen
