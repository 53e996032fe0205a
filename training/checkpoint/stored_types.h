// The type in which a checkpoint holds each state.
#pragma once

#include "runtime/executor/executor.h"
#include "training/checkpoint/contents.h"

namespace ingot::checkpoint {

/// Gives each frozen matrix the first of bf16 and f16 that holds all its values exactly, as that of
/// the folder it came from does. Only the values decide, and not the plan. All ranks call it
/// together.
void narrowFrozenWeights(std::span<SavedState> states, const format::Program& program,
                         const Executor& executor);

} // namespace ingot::checkpoint
