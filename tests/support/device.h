// Lets one test serve every target. `ingot_simulated_test` in tests/CMakeLists.txt runs it again,
// and so does tests/aarch64.
#pragma once

#include <ingot/compile.h>

#include <cstdlib>
#include <string_view>

namespace ingot::test {

inline bool isTestDevice(std::string_view name) {
  const char* device = std::getenv("INGOT_TEST_DEVICE");
  return device && device == name;
}

/// Whichever GPU the driver finds, real or simulated.
inline bool isOnGpu() { return isTestDevice("cuda"); }
/// An AArch64 CPU, which qemu-user emulates.
inline bool isOnAArch64() { return isTestDevice("aarch64"); }

inline CompileOptions onTestDevice(CompileOptions options = {}) {
  options.device = isOnGpu() ? DeviceKind::cuda : DeviceKind::cpu;
  if (isOnAArch64())
    options.arch = "neoverse-n1";
  return options;
}

} // namespace ingot::test
