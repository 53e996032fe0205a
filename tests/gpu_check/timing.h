#pragma once

#include <ingot/trainer.h>

namespace ingot::gpu_check {

/// Trains a language model on random tokens. Prints one line of JSON with each step's time, and
/// then each kernel's time in a profile of further steps.
void printTimes(const Program& program, int64_t steps, const TrainerOptions& options);

} // namespace ingot::gpu_check
