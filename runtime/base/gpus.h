// The data sheets of GPUs, for the compiler's cost model and the runtime's estimates.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace ingot {

struct GpuPeaks {
  int capability;
  /// Its usual name, which `--arch` takes, and the architecture that it stands for.
  std::string_view key, arch;
  std::string_view name;
  /// TFLOP/s: of dense 16-bit products that are summed in f32, and of f32 without tensor cores.
  double halfRate, floatRate;
  /// GB/s: of its memory, and each way between it and the host (PCIe 4 or 5, 16 lanes).
  double bandwidth, linkRate;
  /// GB/s each way to the other GPUs of its node: NVLink's, or else PCIe's.
  double peerRate;
  /// GiB that a plan may use, which leaves room for the driver and NCCL.
  int usableMemory;
};

/// Newest first. An architecture stands for the first GPU that has it.
inline constexpr auto kGpus = std::to_array<GpuPeaks>({
    {120, "rtx5090", "sm_120", "GeForce RTX 5090", 209.5, 104.8, 1792, 64, 64, 29},
    {100, "b200", "sm_100", "B200", 2250, 75, 7700, 64, 900, 174},
    {90, "h100", "sm_90a", "H100 SXM", 989, 67, 3350, 64, 450, 76},
    {90, "h200", "sm_90a", "H200 SXM", 989, 67, 4800, 64, 450, 136},
    {89, "rtx4090", "sm_89", "GeForce RTX 4090", 165.2, 82.6, 1008, 32, 32, 22},
    {89, "l40s", "sm_89", "L40S", 362, 91.6, 864, 32, 32, 42},
    {86, "rtx3090", "sm_86", "GeForce RTX 3090", 71, 35.6, 936, 32, 32, 22},
    {80, "a100", "sm_80", "A100 SXM 80GB", 312, 19.5, 2039, 32, 300, 76},
    {80, "a100-40gb", "sm_80", "A100 SXM 40GB", 312, 19.5, 1555, 32, 300, 37},
});

/// What a node has, unless the user says otherwise.
inline constexpr int kGpusPerNode = 8;

/// The share of its data sheet that a GPU reaches.
inline constexpr double kAttained = 2.0 / 3;

/// The newest GPU whose compute capability, times ten, is at most this; null if there is none.
constexpr const GpuPeaks* gpuUpTo(int capability) {
  const auto* found = std::ranges::find_if(
      kGpus, [&](const GpuPeaks& gpu) { return gpu.capability <= capability; });
  return found == kGpus.end() ? nullptr : found;
}

/// The GPU with this key, in either case, or that an architecture such as "sm_90" stands for; or
/// null.
const GpuPeaks* gpuNamed(std::string_view name);

} // namespace ingot
