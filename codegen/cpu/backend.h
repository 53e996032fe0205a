#pragma once

#include "codegen/backend.h"
#include "codegen/cpu/target.h"

namespace ingot::codegen {

std::unique_ptr<Backend> makeBackend(mlir::ModuleOp module, const cpu::Target& target);

} // namespace ingot::codegen
