#pragma once

#include "codegen/backend/backend.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen {

/// With `planOnly` the program's modules stay without code.
std::unique_ptr<Backend> makeBackend(mlir::ModuleOp module, const cuda::Target& target,
                                     bool planOnly);

} // namespace ingot::codegen
