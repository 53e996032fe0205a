// The data sheets of GPUs, for the compiler's cost model and the runtime's roofline.
#pragma once

#include <algorithm>
#include <array>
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

/// Newest first.
inline constexpr auto kGpus = std::to_array<GpuPeaks>({
    {120, "GeForce RTX 5090", 209.5, 104.8, 1792, 64},
    {100, "B200", 2250, 75, 7700, 64},
    {90, "H100 SXM", 989, 67, 3350, 64},
    {89, "GeForce RTX 4090", 165.2, 82.6, 1008, 32},
    {86, "GeForce RTX 3090", 71, 35.6, 936, 32},
    {80, "A100 SXM 80GB", 312, 19.5, 2039, 32},
});

/// The newest GPU whose compute capability, times ten, is at most this; null if there is none.
constexpr const GpuPeaks* gpuUpTo(int capability) {
  const auto* found = std::ranges::find_if(
      kGpus, [&](const GpuPeaks& gpu) { return gpu.capability <= capability; });
  return found == kGpus.end() ? nullptr : found;
}

} // namespace ingot
