// Keeps the inputs of a step from taking memory that its plan does not count.
#pragma once

#include "runtime/device/device.h"

#include <ingot/data.h>

namespace ingot {

/// How many micro-batches the host may hold at once, beside the plan. A step with more
/// micro-batches runs them one at a time. 0 if even one is too large, and has to be read straight
/// into the arena.
int32_t mostHeldMicroBatches(const Program& program);

/// The places in the arena that the inputs can be read into, just before an entry point runs. None
/// if the host cannot write there, or may hold a micro-batch anyway.
BatchBuffer::Places placesOfInputs(const Program& program, const Device& device, int entry);

} // namespace ingot
