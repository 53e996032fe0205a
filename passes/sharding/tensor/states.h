// Which states are split, and how.
#pragma once

#include "ir/sharding.h"
#include "passes/sharding/tensor/propagation.h"

namespace ingot::passes::tensor {

/// The parameters with hints, their gradients and their optimizers' states. Emits an error, and
/// gives nothing, if there are no hints or the ranks do not divide one.
std::optional<StatePlacements> placeParameters(mlir::ModuleOp module, int64_t ranks);

/// Adds the user's states that an update computes from split ones, such as an average of a weight.
void placeFollowers(Function apply, const Symbols& symbols, int64_t ranks, StatePlacements& states);

/// Writes the first value of each padded state that would be filled, so that its padding is zero.
void initializePadded(Symbols& symbols, const StatePlacements& states, int64_t ranks);

/// Gives the states their local types and their partitions.
void splitStates(const Symbols& symbols, const StatePlacements& states, RankGroup group);

} // namespace ingot::passes::tensor
