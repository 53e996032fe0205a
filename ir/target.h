// All that the passes know about the device of a module. A pass asks for a property of the target,
// and never which device it is.
#pragma once

#include "ir/module.h"

namespace ingot::ir {

/// How a long axis is reduced: in blocks, and then over the blocks.
struct Blocking {
  /// An axis up to this long stays whole.
  int64_t limit;
  int64_t block;
};

inline constexpr Blocking kPortableColumns = {.limit = 128, .block = 64};

/// When a row kernel also reduces the columns of each block of rows, which saves a pass over
/// memory. One task then takes a whole block, and keeps the columns' totals in its registers.
struct ColumnsInRows {
  /// Column reductions in one kernel; 0 if the device has no such kernel.
  size_t most = 0;
  /// With fewer blocks than this, much of the device would be idle.
  int64_t leastBlocks = 0;
  int64_t shortestRow = 0, longestRow = 0;
  /// Must divide the length of a row.
  int64_t rowMultiple = 1;
};

/// What a typical device of a kind does in a second. The rates are not this machine's, so that
/// equal options give equal plans everywhere.
struct Rates {
  /// Of a matmul in f32, and in 16 bits.
  double flops;
  double halfFlops;
  /// Simple operations on elements.
  double operations;
  /// Bytes through the device's memory, to other ranks, and between the device and the host.
  double memoryBytes;
  double networkBytes;
  double hostBytes;
  double launches;
};

struct Target {
  static const Target& of(mlir::ModuleOp module);

  Rates rates;
  /// Every tensor starts on a multiple of this many bytes.
  int64_t alignment;
  /// The rows that a loop reads or writes in place are a multiple of this many bytes apart.
  int64_t stepAlignment;
  /// Matmul and attention take casts into their prologue, and matmul takes elementwise ops into its
  /// epilogue. Otherwise they read and write plain buffers, as a library call does.
  bool fusesIntoMatmul;
  /// A matmul adds its terms in order, so its bits do not depend on how its rows are cut up.
  bool matmulSumsInOrder;
  /// 16-bit products are so much faster than f32's that a 16-bit model must not multiply in f32.
  bool hasTensorCores;
  /// A launch takes longer than a small kernel does, so equal small kernels share one.
  bool batchesKernels;
  /// The host has read the index checks by the time it starts the update.
  bool hostSeesChecks;
  /// The device's memory is not the host's, so there is somewhere to offload to.
  bool hasOwnMemory;
  ColumnsInRows columnsInRows = {};
  /// Columns up to this long can be swept again once their reductions are known, as rows can.
  int64_t longestColumnSweptAgain = 0;
  /// Up to this size of a head, attention's gradient sums its `delta` itself.
  int64_t widestHeadWithDelta = 0;
  /// Attention's kernels can store their dropout mask, and read it in place of drawing it.
  bool keepsDropoutMasks = false;

  // These decide the order of sums, so nothing but the device may change them.

  Blocking columns;
  /// The logits of one chunk of a fused loss, at most. Each chunk reads the weight twice and adds
  /// to its gradient, so chunks should be large.
  int64_t lossChunkElements;
  /// A fused loss pads its classes to a multiple of this, if their rows would be misaligned.
  int64_t classMultiple;
};

} // namespace ingot::ir
