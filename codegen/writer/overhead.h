#pragma once

#include "codegen/writer/program_writer.h"

#include <llvm/ADT/StringMap.h>

namespace ingot::codegen {

/// The bytes that the program of a module with a memory plan would need on the device beside its
/// arena: all threads' scratch, or a library's workspace. It compiles nothing, and so can judge
/// many plans.
class Overhead {
public:
  Overhead(mlir::MLIRContext& context, Target target, int64_t threads);

  int64_t operator()(mlir::ModuleOp module);

private:
  int64_t bytesFor(mlir::ModuleOp module, const cpu::Target& target);
  static int64_t bytesFor(mlir::ModuleOp module, const cuda::Target& target);

  Target target_;
  int64_t threads_;
  /// By a kernel's fingerprint.
  llvm::StringMap<int64_t> scratchBytes_;
};

} // namespace ingot::codegen
