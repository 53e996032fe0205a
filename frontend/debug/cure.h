#pragma once

#include "frontend/debug/stepper.h"

namespace ingot::detail {

/// The fp32 regions with which the replay's loss and gradients are finite, sought from the ops at
/// `fault` outwards. None can be left out, unless the search ran out of trials. Empty if 16 bits
/// are not the cause.
std::vector<std::string> findCure(const Replay& replay, const StepSource& source,
                                  mlir::Location fault);

} // namespace ingot::detail
