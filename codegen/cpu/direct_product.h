// A matmul whose columns fill two vectors at most: tiny matrices, a convolution's narrow groups, a
// few outputs. The packed tile would leave most lanes empty, and packing would cost more than the
// products. Here a register block (block.h) spreads the lanes over columns, rows or matrices, and
// reads both operands where they lie. Each sum still takes its terms in order, by FMA.
#pragma once

#include "codegen/cpu/kernel_builder.h"

namespace ingot::codegen::cpu {

/// Returns the number of tasks, or emits nothing if packed tiles are likely to be quicker.
std::optional<int64_t> emitDirectProduct(KernelBuilder& k);

} // namespace ingot::codegen::cpu
