#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// Brings the IR that a program of an earlier format holds up to date. It has not been verified, so
/// what is not recognised is left to the verifier.
void migrate(mlir::ModuleOp module);

} // namespace ingot::ir
