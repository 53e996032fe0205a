#pragma once

#include "frontend/graph/records.h"

namespace ingot::detail {

/// The module that the pipeline starts from: the graph's state, and an fp32 forward function for
/// each entry point. Nothing in it depends on the order in which the graph was built. Errors are
/// diagnostics.
mlir::OwningOpRef<mlir::ModuleOp> exportModule(GraphRecord& graph);

/// The value that a prediction computes in place of `value`, or null if it computes that itself.
mlir::Value standInForPrediction(const GraphRecord& graph, mlir::Value value);

} // namespace ingot::detail
