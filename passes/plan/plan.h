// The sentences that report a plan.
#pragma once

#include "ir/module.h"

#include <string>

namespace ingot::passes {

/// Adds a sentence to what `ingot plan` tells the user. Any pass may.
void addDecision(mlir::ModuleOp module, const std::string& sentence);

/// "1.5 GiB"
std::string describeBytes(int64_t bytes);

} // namespace ingot::passes
