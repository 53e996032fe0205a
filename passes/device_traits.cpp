#include "passes/device_traits.h"

namespace ingot::passes {
namespace {

constexpr DeviceTraits kCpu = {
    .alignment = 64, // A cache line, and the widest vector.
    .fusesContractions = true,
    .batchesKernels = false,
    .hostSeesChecks = true,
    .hasOwnMemory = false,
    .columns = kPortableColumns,
    .lossChunkElements = int64_t{1} << 25,
    .classMultiple = 1,
};

constexpr DeviceTraits kCuda = {
    .alignment = 256, // What cuBLASLt's fastest kernels may assume.
    .fusesContractions = false,
    .batchesKernels = true,
    .hostSeesChecks = false,
    .hasOwnMemory = true,
    .columns = {.limit = 512, .block = 128}, // Two levels up to 65,536 rows.
    .lossChunkElements = int64_t{1} << 28,
    .classMultiple = 64,
};

} // namespace

const DeviceTraits& DeviceTraits::of(mlir::ModuleOp module) {
  return ir::Options::of(module).device == ir::Device::cuda ? kCuda : kCpu;
}

} // namespace ingot::passes
