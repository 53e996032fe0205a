#pragma once

#include <ingot/program.h>
#include <mlir/IR/BuiltinOps.h>

namespace ingot::detail {

/// Interprets a planned module on made-up inputs, runs each kernel of its program on the operands
/// that the interpreter had, and emits an error for the first whose results differ by more than
/// rounding explains. It needs the program's device, but no other ranks.
void findWrongKernel(mlir::ModuleOp module, const Program& program);

} // namespace ingot::detail
