// Moves small fusions next to each other, so that the schedule can give equal ones one launch.
#pragma once

#include "ir/module.h"

namespace ingot::passes {

/// Whether a fusion is of a kind that may share a launch.
bool streams(ir::FusionOp fusion);

/// Moves the roundings of biases and other short vectors to the start of an entry point, and
/// returns them. A matrix is rounded just before its layer, unless the plan keeps its copy.
llvm::DenseSet<mlir::Operation*> hoistRoundings(ir::Function entry);

/// Moves fusions that lead only to state or outputs, and keep little memory alive, to the end:
/// the last levels of bias and gain gradients, for example. Those that can run together are
/// adjacent. Writes may be left before their values.
void sinkSmallFusions(ir::Function entry, const llvm::DenseSet<mlir::Operation*>& pinned);

} // namespace ingot::passes
