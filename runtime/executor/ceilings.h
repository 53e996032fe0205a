#pragma once

#include "runtime/format/format.h"
#include "runtime/ranks/world.h"

#include <ingot/profile.h>

namespace ingot {

/// The ceilings of the program's device. A CPU's are measured on so many threads, by all ranks at
/// once.
Ceilings ceilingsFor(const format::Program& program, int threads, const World& world);

} // namespace ingot
