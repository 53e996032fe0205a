#pragma once

#include "passes/passes.h"

namespace ingot::passes {

void expandConvolution(mlir::ModuleOp module);

} // namespace ingot::passes
