#pragma once

#include "frontend/graph/records.h"

namespace ingot::detail {

/// What `loss` does with each parameter that it reads, by path.
std::map<std::string, WeightUse> weightUsesIn(const GraphRecord& graph, mlir::Value loss);

} // namespace ingot::detail
