#include "runtime/base/gpus.h"

#include <cctype>
#include <charconv>

namespace ingot {

const GpuPeaks* gpuNamed(std::string_view name) {
  constexpr std::string_view kPrefix = "sm_";
  if (name.starts_with(kPrefix)) {
    int capability = 0;
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), capability);
    return gpuUpTo(capability);
  }
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const auto* found = std::ranges::find_if(
      kGpus, [&](const GpuPeaks& gpu) { return std::ranges::equal(name, gpu.key, {}, lower); });
  return found == kGpus.end() ? nullptr : found;
}

} // namespace ingot
