// What the writer and the reader of programs agree on, besides program.fbs.
#pragma once

#include "runtime/format/program_generated.h"

#include <cstdint>

namespace ingot::format {

/// The version that this release writes. It reads those from the first that was released on.
inline constexpr uint32_t kVersion = 4;
inline constexpr uint32_t kFirstVersion = 3;

/// Tensors and scratch areas start on a cache line.
inline constexpr uint64_t kAlignment = 64;
/// On a GPU, tensors and the workspace start where an allocation of the driver's could.
inline constexpr uint64_t kCudaAlignment = 256;

/// The position of the host's among the spaces of a GPU's program that offloads.
inline constexpr uint32_t kHostSpace = 1;
/// The space of a buffer in attention's workspace.
inline constexpr uint32_t kAttentionSpace = 2;

/// The values of `Command.stream`.
inline constexpr uint32_t kComputeStream = 0;
inline constexpr uint32_t kCollectiveStream = 1;
inline constexpr uint32_t kToHostStream = 2;
inline constexpr uint32_t kToDeviceStream = 3;
inline constexpr uint32_t kHostStream = 4;
inline constexpr uint32_t kStreams = 5;

} // namespace ingot::format
