// What this process may use of the machine.
#pragma once

#include <cstdint>

namespace ingot {

/// The most threads that a Trainer takes.
inline constexpr int kMaxThreads = 1024;

/// The cores in the process's affinity mask, or its control group's quota if that is less.
int availableCores();

/// Bytes of physical memory, or the limit of the process's control group if that is less.
uint64_t availableMemory();

} // namespace ingot
