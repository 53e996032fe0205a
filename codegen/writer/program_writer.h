#pragma once

#include "codegen/backend/backend.h"
#include "codegen/target/cpu.h"
#include "codegen/target/cuda.h"

#include <mlir/IR/BuiltinOps.h>

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace ingot::codegen {

using Target = std::variant<cpu::Target, cuda::Target>;

/// Compiles the kernels of a module that has its memory plan for the target's device, and lays all
/// of it out in the runtime's format. Errors are diagnostics, and leave the result empty.
/// `source` becomes `Program.source`. `planOnly` leaves out the native code and the IR.
std::vector<uint8_t> writeProgram(mlir::ModuleOp module, const Target& target,
                                  const SourceObserver& observer = {}, llvm::StringRef source = {},
                                  bool planOnly = false);

} // namespace ingot::codegen
