// Decides which of a warp's diverged paths runs first.
#pragma once

#include "tests/simulated_gpu/ptx/kernel.h"

#include <span>

namespace ingot::sim {

/// Ranks the instructions so that both arms of an `if` come before their join, and all of a loop
/// before what follows it. Lanes that are ahead then wait for the others, as on hardware, which
/// matters for counting memory transactions. The order of the text would not do: NVRTC often puts
/// an arm after the join.
void rankForReconvergence(std::span<Instruction> code);

} // namespace ingot::sim
