#include "runtime/program/roofline.h"

#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"

#include <algorithm>
#include <array>

namespace ingot {

namespace {

/// GB/s: a nominal share of a server's memory for each of its GPUs.
constexpr double kHostBandwidth = 100;
/// Over 16 bits, in the data sheet of every GPU that has fp8.
constexpr double kFp8Speedup = 2;

bool isHalfGemm(const format::Command* command) {
  const format::Gemm* gemm = command->action_as_Gemm();
  return gemm && gemm->lhs()->element() != format::Element::F32;
}

} // namespace

const GpuPeaks* peaksFor(const format::Program& program) {
  if (items(program.modules()).size() == 0)
    return nullptr;
  return gpuUpTo(capabilityOf(*program.modules()->Get(0)));
}

bool hasHalfGemm(const format::Entry& entry) {
  return std::ranges::any_of(items(entry.commands()), isHalfGemm);
}

double rooflineMilliseconds(const format::Entry& entry, const GpuPeaks& peaks) {
  // A launch does not state its type. Its flops are attention's, which follows the matmuls.
  const bool areLaunchesHalf = hasHalfGemm(entry);
  std::array<double, format::kStreams> seconds = {};
  forEachCommand(entry, [&](const format::Command& own, uint32_t times) {
    const format::Command* command = &own;
    if (command->action_as_Collective())
      return;
    const bool isHalf = command->action_as_Gemm() ? isHalfGemm(command) : areLaunchesHalf;
    double rate = 1e12 * (isHalf ? peaks.halfRate : peaks.floatRate);
    if (const format::Gemm* gemm = command->action_as_Gemm(); gemm && gemm->lhs_scale())
      rate *= kFp8Speedup;
    double bandwidth = command->action_as_Copy() ? peaks.linkRate : peaks.bandwidth;
    if (command->stream() == format::kHostStream)
      bandwidth = kHostBandwidth;
    seconds.at(command->stream()) +=
        times * std::max(static_cast<double>(command->flops()) / rate,
                         static_cast<double>(command->bytes()) / (1e9 * bandwidth));
  });
  return 1e3 * std::ranges::max(seconds);
}

} // namespace ingot
