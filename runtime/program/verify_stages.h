#pragma once

#include "runtime/format/format.h"

namespace ingot {

/// Throws an InputError unless a pipeline's schedules run to their ends, and within the arena. The
/// rest of the program must have been verified.
void verifyStages(const format::Program& program);

} // namespace ingot
