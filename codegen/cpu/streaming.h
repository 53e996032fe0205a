// Non-temporal stores, which go to memory without first reading the line that they replace.
#pragma once

#include "codegen/kernel/kernel.h"
#include "codegen/target/cpu.h"

namespace ingot::codegen::cpu {

/// Whether a kernel uses non-temporal stores for all its results. A loop does so if it fills whole
/// cache lines in more places than the CPU's prefetcher follows, as Winograd's transforms do. It
/// depends on the arguments' alignment, which is not part of the kernel's fingerprint.
bool streamsResults(const Kernel& kernel, const Target& target);

} // namespace ingot::codegen::cpu
