#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <functional>

namespace ingot::passes {

/// Sees the module after each pass, with that pass's name.
using Observer = std::function<void(llvm::StringRef pass, mlir::ModuleOp module)>;

/// The bytes that the program of a planned module needs beside its arena.
using Overhead = std::function<int64_t(mlir::ModuleOp module)>;

/// Takes a module from the frontend to its memory plan. Errors are diagnostics.
mlir::LogicalResult runPipeline(mlir::ModuleOp module, const Observer& observer = {},
                                const Overhead& overhead = {});

/// For an opt tool: each pass as --ingot-<name>, and all in order as --ingot-pipeline.
void registerPasses();

} // namespace ingot::passes
