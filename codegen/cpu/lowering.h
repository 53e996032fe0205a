#pragma once

#include "codegen/target/cpu.h"

#include <mlir/IR/BuiltinOps.h>

#include <string>

namespace ingot::codegen::cpu {

/// Loads what kernels are written in and lowered to. Threads may then share the context.
void loadKernelDialects(mlir::MLIRContext& context);

struct Object {
  std::string bytes;
  /// The optimised LLVM IR, if it was asked for.
  std::string source;
};

/// Takes one kernel's module through the LLVM dialect and LLVM to a relocatable object.
llvm::Expected<Object> lowerToObject(mlir::ModuleOp module, const Target& target, bool keepSource);

} // namespace ingot::codegen::cpu
