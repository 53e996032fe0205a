#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <map>
#include <string>

namespace ingot::codegen::cpu {

/// Modules of one function each, by its name. Equal names stand for equal code.
using Subroutines = std::map<std::string, mlir::OwningOpRef<mlir::ModuleOp>>;

/// Takes a kernel's private functions out of its module, so that kernels which have the same one,
/// such as a register tile, compile it once. Those that call others stay.
Subroutines takeSubroutines(mlir::ModuleOp module);

} // namespace ingot::codegen::cpu
