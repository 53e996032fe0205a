// Lets one test serve both back ends. `ingot_simulated_test` in tests/CMakeLists.txt runs it again.
#pragma once

#include <ingot/compile.h>

#include <cstdlib>
#include <string_view>

namespace ingot::test {

/// INGOT_TEST_DEVICE=cuda means whichever GPU the driver finds, real or simulated.
inline bool isOnGpu() {
  const char* device = std::getenv("INGOT_TEST_DEVICE");
  return device && std::string_view(device) == "cuda";
}

inline CompileOptions onTestDevice(CompileOptions options = {}) {
  options.device = isOnGpu() ? DeviceKind::cuda : DeviceKind::cpu;
  return options;
}

} // namespace ingot::test
