#pragma once

#include "codegen/backend/backend.h"
#include "codegen/target/cpu.h"

namespace ingot::codegen {

std::unique_ptr<Backend> makeBackend(mlir::ModuleOp module, const cpu::Target& target);

} // namespace ingot::codegen
