// Passes of your own. Link Ingot::compiler, which needs MLIR's headers. Unlike the rest of the API,
// the dialect may change from one release to the next.
#pragma once

#include "ir/builder.h"
#include "ir/module.h"
#include "passes/custom_pass.h"

#include <ingot/compile.h>

#include <vector>

namespace ingot {

using passes::CustomPass;

/// Runs each custom pass after the one that it names. They show in `dumpIr`, `verifyPasses` checks
/// them, and they bypass the cache.
Program compile(const Graph& graph, const CompileOptions& options,
                const std::vector<CustomPass>& customPasses);

} // namespace ingot
