// What the kernels that reduce have in common.
#pragma once

#include "codegen/cuda/reductions/reductions.h"

namespace ingot::codegen::cuda {

/// Blocks count from the end backwards: what the last kernel wrote last is still in the cache.
inline constexpr std::string_view kBlock = "Index(gridDim.x - 1 - blockIdx.x)";

/// The threads of a block that reduces columns.
inline constexpr int kColumnThreads = 256;

/// strip.cu and reducers.cu.
std::string reducerDefinitions();

/// The name of the reducer's struct in reducers.cu.
std::string_view reducerOf(const Reduction& reduction, SumOrder order);
std::string_view identityOf(const Reduction& reduction);
llvm::SmallVector<mlir::Value> inputsOf(llvm::ArrayRef<Reduction> reductions);

/// Share s of a column adds its rows s, s + shares, ...; then the shares add up in order.
int64_t sharesOfColumn(int64_t length);

} // namespace ingot::codegen::cuda
