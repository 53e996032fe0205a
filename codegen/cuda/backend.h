#pragma once

#include "codegen/backend.h"
#include "codegen/cuda/target.h"

namespace ingot::codegen {

std::unique_ptr<Backend> makeBackend(mlir::ModuleOp module, const cuda::Target& target);

} // namespace ingot::codegen
