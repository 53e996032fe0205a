// Prints how an attention kernel reaches its operands and results. Each tensor of heads is a type:
//
//   struct K {
//     using Type = bf16;
//     static constexpr int kTimes = 1024, kSize = 72, kWidth = 80;  // kWidth counts the padding
//     static constexpr long long kTimeStride = 864, kSizeStride = 1;
//     static constexpr bool kChunked = true;  // it moves in aligned chunks of 16 bytes
//     static __device__ Type* address(const Arguments& a, Index i0, Index i1, Index i2, Index i3);
//   };
//
// A result also has kStored. If that is false, it has only an `address`, which is null. `Kept`,
// the dropout mask, has kStored and kLoaded.
#pragma once

#include "codegen/cuda/attention/tiling.h"

#include <string>

namespace ingot::codegen::cuda {

/// The types for all of the op's tensors, and the functions biasAt, maskAt, randomKey and
/// firstHead, with lseAt and deltaAt for a gradient. An absent bias is zero, and an absent mask
/// true.
std::string attentionTensors(const Kernel& kernel, const AttentionProblem& problem,
                             const AttentionTiling& tiling);

} // namespace ingot::codegen::cuda
