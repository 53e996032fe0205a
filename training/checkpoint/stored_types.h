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

/// Rounds the f32 weight `name` for an export. Throws an InputError if it overflows f16.
void narrowWeights(std::span<const std::byte> from, DType half, std::span<std::byte> to,
                   std::string_view name);

} // namespace ingot::checkpoint
