#pragma once

#include "runtime/format/format.h"
#include "runtime/ranks/world.h"

#include <ingot/cluster.h>
#include <ingot/profile.h>

namespace ingot {

/// The ceilings of the program's device. A CPU's are measured on so many threads, by all ranks at
/// once.
Ceilings ceilingsFor(const format::Program& program, int threads, const World& world);

/// For a CPU's program, and unless the cluster has a rate, it times this CPU for a few
/// milliseconds.
Cluster withThisCpusRate(Cluster cluster, const format::Program& program, int threads);

} // namespace ingot
