#pragma once

#include "passes/custom_pass.h"

#include <mlir/IR/BuiltinOps.h>

#include <functional>

namespace ingot::passes {

/// Sees the module after each pass, with that pass's name.
using Observer = std::function<void(llvm::StringRef pass, mlir::ModuleOp module)>;

/// The bytes that the program of a planned module needs beside its arena.
using Overhead = std::function<int64_t(mlir::ModuleOp module)>;

/// Takes a module from its stage to its memory plan, which it makes anew if there is one. Errors
/// are diagnostics. With `planOnly`, a large module is verified after two passes, not after all.
mlir::LogicalResult runPipeline(mlir::ModuleOp module, const Observer& observer = {},
                                const Overhead& overhead = {},
                                llvm::ArrayRef<CustomPass> customPasses = {},
                                bool planOnly = false);

/// Takes a module from the frontend up to a pass before choose-plan, without the verifier.
mlir::LogicalResult runPipelineUpTo(llvm::StringRef last, mlir::ModuleOp module,
                                    llvm::ArrayRef<CustomPass> customPasses = {});

/// The last pass that may change a result. Those after it only plan.
inline constexpr llvm::StringLiteral kLastArithmeticPass = "form-fma";

/// For an opt tool: each pass as --ingot-<name>, and all in order as --ingot-pipeline.
void registerPasses();

} // namespace ingot::passes
