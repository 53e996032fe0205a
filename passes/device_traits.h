// All that the passes know about the device. A pass asks for a trait, never for the device.
#pragma once

#include "ir/module.h"

namespace ingot::passes {

/// How a long axis is reduced: in blocks, and then over the blocks.
struct Blocking {
  /// An axis up to this long stays whole.
  int64_t limit;
  int64_t block;
};

inline constexpr Blocking kPortableColumns = {.limit = 128, .block = 64};

struct DeviceTraits {
  static const DeviceTraits& of(mlir::ModuleOp module);

  /// Every tensor starts on a multiple of this many bytes.
  int64_t alignment;
  /// Matmul and attention compute on their operands as they load them, and matmul on its result.
  /// Otherwise they take views of buffers and fill buffers, as a library's or a tensor core's do.
  bool fusesContractions;
  /// A launch takes longer than a small kernel does, so those are worth moving together.
  bool batchesKernels;
  /// The host has read the index checks by the time it starts the update.
  bool hostSeesChecks;
  /// Its memory is not the host's, so there is somewhere to offload to.
  bool hasOwnMemory;

  // These decide the order of sums, so nothing but the device may change them.

  Blocking columns;
  /// The logits of one chunk of a fused loss, at most. Each chunk reads the weight twice and adds
  /// to its gradient, so chunks should be large.
  int64_t lossChunkElements;
  /// A fused loss pads its classes to a multiple of this, if their rows would be misaligned.
  int64_t classMultiple;
};

} // namespace ingot::passes
