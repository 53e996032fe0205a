// How fast a GPU could run a program at best, from its data sheet.
#pragma once

#include "runtime/format/format.h"

#include <string_view>

namespace ingot {

struct GpuPeaks {
  int capability;
  std::string_view name;
  /// TFLOP/s: of dense 16-bit products that are summed in f32, and of f32 without tensor cores.
  double halfRate, floatRate;
  /// GB/s: of its memory, and each way between it and the host (PCIe 4 or 5, 16 lanes).
  double bandwidth, linkRate;
};

/// The newest GPU that is not newer than the program's architecture; null for a CPU's program.
const GpuPeaks* peaksFor(const format::Program& program);

/// Whether the entry multiplies 16-bit matrices in a GPU's library.
bool hasHalfGemm(const format::Entry& entry);

/// That of the busiest among the GPU, the two directions of its link and the host.
double rooflineMilliseconds(const format::Entry& entry, const GpuPeaks& peaks);

} // namespace ingot
