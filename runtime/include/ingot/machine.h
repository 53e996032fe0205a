// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <string>

namespace ingot {

/// The most threads that a Trainer takes.
inline constexpr int kMaxThreads = 1024;

/// The cores in the process's affinity mask, or its control group's quota if that is less.
int availableCores();

/// Bytes of physical memory, or the limit of the process's control group if that is less.
uint64_t availableMemory();

/// What to compile for to run on the GPU, such as "sm_90". That is the first one that
/// CUDA_VISIBLE_DEVICES leaves; once ranks have started, those of a machine take them in turn. If
/// there is none to use, an InputError says why.
std::string gpuArchitecture();

/// Bytes of the GPU's memory that are free. Throws like `gpuArchitecture`.
uint64_t availableGpuMemory();

} // namespace ingot
