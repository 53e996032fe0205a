// What the choice of a plan and the weight-copies pass share.
#pragma once

#include "passes/passes.h"

namespace ingot::passes {

/// Whether the op only gives a state's values in another floating-point type.
bool convertsState(Operation* op);

/// Whether the parameter is whole on the device, and updated there, so that a copy can be beside
/// it. A sharded or offloaded one is rounded where it lies, and travels in 16 bits.
bool mayKeepCopy(StateOp parameter);

} // namespace ingot::passes
