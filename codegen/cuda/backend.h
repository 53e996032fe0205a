#pragma once

#include "codegen/backend/backend.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen {

std::unique_ptr<Backend> makeBackend(mlir::ModuleOp module, const cuda::Target& target);

} // namespace ingot::codegen
