#pragma once

#include "frontend/graph/records.h"

namespace ingot::detail {

/// The fields of `Update` that have these names.
struct ParameterUse {
  WeightUse use = WeightUse::other;
  bool hasOutputsFirst = false;
};

/// What `loss` does with each parameter that it reads, by path.
std::map<std::string, ParameterUse> weightUsesIn(const GraphRecord& graph, mlir::Value loss);

} // namespace ingot::detail
