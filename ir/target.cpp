#include "ir/target.h"

#include "runtime/base/gpus.h"

namespace ingot::ir {
namespace {

/// A few cores, which compute 16-bit products in f32.
constexpr Target kCpu = {
    .rates = {.flops = 150e9,
              .halfFlops = 150e9,
              .operations = 30e9,
              .memoryBytes = 15e9,
              .networkBytes = 3e9,
              .hostBytes = 15e9,
              .launches = 500e3},
    .alignment = 64, // A cache line, and the widest vector.
    .stepAlignment = 1,
    .fusesIntoMatmul = true,
    .matmulSumsInOrder = true,
    .hasTensorCores = false,
    .batchesKernels = false,
    .hostSeesChecks = true,
    .hasOwnMemory = false,
    .longestColumnSweptAgain = 64, // A few vectors of each row then stay in L1.
    .columns = kPortableColumns,
    .lossChunkElements = int64_t{1} << 25,
    .classMultiple = 1,
};

constexpr const GpuPeaks& kH100 = *gpuUpTo(90);

constexpr Target kCuda = {
    .rates = {.flops = kAttained * 1e12 * kH100.floatRate,
              .halfFlops = kAttained * 1e12 * kH100.halfRate,
              .operations = kAttained * 1e12 * kH100.floatRate / 2,
              .memoryBytes = kAttained * 1e9 * kH100.bandwidth,
              .networkBytes = 300e9,
              .hostBytes = kAttained * 1e9 * kH100.linkRate,
              .launches = 500e3},
    .alignment = 256, // What cuBLASLt's fastest kernels may assume.
    .stepAlignment = 256,
    .fusesIntoMatmul = false,
    .matmulSumsInOrder = false,
    .hasTensorCores = true,
    .batchesKernels = true,
    .hostSeesChecks = false,
    .hasOwnMemory = true,
    // Such a row takes from one to eight warps, and three rows of totals fit shared memory.
    .columnsInRows =
        {.most = 3, .leastBlocks = 96, .shortestRow = 128, .longestRow = 8192, .rowMultiple = 4},
    .widestHeadWithDelta = 256, // One warp's row.
    .keepsDropoutMasks = true,
    .columns = {.limit = 512, .block = 128}, // Two levels up to 65,536 rows.
    .lossChunkElements = int64_t{1} << 29,
    .classMultiple = 64,
};

} // namespace

const Target& Target::of(mlir::ModuleOp module) {
  return kOptions.of(module).getDevice() == Device::cuda ? kCuda : kCpu;
}

} // namespace ingot::ir
