// Cuts loops into shorter ones, down to single steps. No result changes by a bit.
#pragma once

#include "ir/scans.h"

namespace ingot::ir {

/// Replaces each loop of a family by `count` loops that run one after another; a loop of one step
/// becomes plain ops. With `reruns`, each segment of a backward loop follows its own copy of that
/// segment of the forward loops, which then save nothing but their carries between segments.
///
/// The loops must be arranged. Gives what has replaced each stack and each last, and leaves the old
/// ops dead.
llvm::DenseMap<Value, Value> cutIntoSegments(ArrayRef<const Loop*> family, int64_t count,
                                             bool reruns = false);

/// Leaves no loop in the block.
void unrollScans(mlir::Block& block);

} // namespace ingot::ir
