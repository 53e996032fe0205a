// Runs a kernel's whole grid.
#pragma once

#include "tests/simulated_gpu/device_memory.h"
#include "tests/simulated_gpu/ptx/kernel.h"

namespace ingot::sim {

struct Launch {
  Dim3 grid;
  Dim3 block;
  size_t dynamicSharedBytes = 0;
  std::vector<std::byte> parameters;
};

struct Statistics {
  uint64_t launches = 0;
  /// PTX instructions, counted once for a whole warp.
  uint64_t instructions = 0;
  /// Over each warp's accesses to global memory: the bytes asked for, and those of the 32-byte
  /// sectors that hold them. Their ratio is the coalescing. An access counts for no more than its
  /// sectors, so that a broadcast cannot make up for a strided access.
  uint64_t requestedBytes = 0;
  uint64_t sectorBytes = 0;
};

/// `seed` chooses the order of the blocks, and of the warps between two barriers. A Fault names the
/// kernel, the line of PTX and the thread.
void runGrid(const Kernel& kernel, const Launch& launch, DeviceMemory& memory,
             Statistics& statistics, uint64_t seed);

} // namespace ingot::sim
