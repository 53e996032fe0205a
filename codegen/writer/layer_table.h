#pragma once

#include "runtime/format/format.h"

#include <mlir/IR/BuiltinOps.h>

namespace ingot::codegen {

/// Fills in `Program.layers` from a module after fusion.
void addLayers(format::ProgramT& program, mlir::ModuleOp module);

} // namespace ingot::codegen
