#pragma once

#include "runtime/format/format.h"
#include "runtime/ranks/world.h"

#include <ingot/profile.h>
#include <ingot/program.h>

namespace ingot {

/// The ceilings of the program's device. A CPU's are measured on so many threads, by all ranks at
/// once.
Ceilings ceilingsFor(const format::Program& program, int threads, const World& world);

/// A rough guess at a step of this plan, for which a CPU is timed for a few milliseconds.
double estimateSeconds(const format::Program& program, const Plan& plan, int threads);

} // namespace ingot
