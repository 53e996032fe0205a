// Decides how every op of an entry point runs, starting from the states that are split.
#pragma once

#include "ir/module.h"
#include "passes/sharding/tensor/schemes.h"

namespace ingot::passes::tensor {

/// By name; a state that is not listed is whole.
using StatePlacements = llvm::StringMap<Placement>;

struct Plan {
  llvm::DenseMap<Operation*, Scheme> schemes;
  /// Where each value is once it is complete; one that is not listed is whole.
  llvm::DenseMap<Value, Placement> placements;
  /// Values that are never complete: a rank's f32 term goes on into a larger sum.
  llvm::DenseSet<Value> terms;
};

/// With `sequenceParallel`, the sum that ends a layer is left in parts of the sequence.
Plan propagate(Function entry, const StatePlacements& states, int64_t ranks, bool sequenceParallel);

} // namespace ingot::passes::tensor
