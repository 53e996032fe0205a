#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// Brings the IR that a program of format 3 holds up to date. The IR has not been verified, so what
/// the migration does not recognise is left to the verifier.
void migrate(mlir::ModuleOp module);

} // namespace ingot::ir
