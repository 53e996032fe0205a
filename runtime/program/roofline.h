// How fast a GPU could run a program at best, from its data sheet.
#pragma once

#include "runtime/base/gpus.h"
#include "runtime/format/format.h"

namespace ingot {

/// The newest GPU that is not newer than the program's architecture; null for a CPU's program.
const GpuPeaks* peaksFor(const format::Program& program);

/// Whether the entry multiplies 16-bit matrices in a GPU's library.
bool hasHalfGemm(const format::Entry& entry);

/// The time of the busiest among the GPU, the two directions of its link and the host.
double rooflineMilliseconds(const format::Entry& entry, const GpuPeaks& peaks);

} // namespace ingot
