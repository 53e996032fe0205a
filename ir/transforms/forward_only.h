#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace ingot::ir {

/// Takes the training steps and their states out of a module that no pass has run on. Each step's
/// evaluation stays, under the step's name, and the parameters that it trained are marked.
void removeSteps(mlir::ModuleOp module);

} // namespace ingot::ir
