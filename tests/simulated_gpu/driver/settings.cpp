#include "tests/simulated_gpu/driver/settings.h"

#include "tests/simulated_gpu/fault.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace ingot::sim {

namespace {

template <class Number> void readNumber(const char* variable, Number& number) {
  const char* text = std::getenv(variable);
  if (!text)
    return;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), number);
  if (error != std::errc() || *end != '\0')
    fail(CUDA_ERROR_INVALID_VALUE, "{} is '{}', which is not a number", variable, text);
}

} // namespace

Settings Settings::fromEnvironment() {
  Settings settings;
  readNumber("INGOT_SIM_DRIVER_VERSION", settings.driverVersion);
  readNumber("INGOT_SIM_DEVICES", settings.devices);
  readNumber("INGOT_SIM_COMPUTE_CAPABILITY", settings.capability);
  readNumber("INGOT_SIM_MEMORY_BYTES", settings.memoryBytes);
  readNumber("INGOT_SIM_SEED", settings.seed);
  if (const char* file = std::getenv("INGOT_SIM_STATISTICS"))
    settings.statisticsFile = file;
  return settings;
}

size_t Settings::sharedBytesPerBlock() const {
  if (capability < 80)
    return 64 << 10;
  if (capability == 80)
    return 163 << 10;
  return capability >= 90 && capability < 120 ? 227 << 10 : 99 << 10;
}

} // namespace ingot::sim
