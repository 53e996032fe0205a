#pragma once

#include <ingot/program.h>

namespace ingot::gpu_check {

/// Trains a language model on random tokens. Prints one line of JSON with each step's time, and
/// then each kernel's time in a profile of further steps.
void printTimes(const Program& program, int64_t steps);

} // namespace ingot::gpu_check
