// Attention and its gradients on a GPU. A kernel's source is put together from the `.cu` files of
// this folder, and specialised by constants and accessors that are printed in front of them:
//
//   constants                 sizes, options and the tiling
//   accessors                 Q, K, V, Out, ..., biasAt, maskAt, randomKey      (tensors.h)
//   fragment.cu, tile.cu      who holds what, in registers and in shared memory
//   staged_operand.cu         or cached_operand.cu, for heads too wide to stage
//   tensor_products.cu        or warpgroup_products.cu on sm_90a, each after squares.cu;
//                             or scalar_products.cu, for f32 and what is not staged
//   scores.cu, dropout.cu     what all three passes do to a tile of scores
//   forward.cu                or query_gradient.cu, or key_gradient.cu
//
// No two blocks add to one element, so there are no atomics. The price is that both gradient
// kernels compute the scores again: seven products of tiles in place of five.
#pragma once

#include "codegen/cuda/source/grid.h"
#include "codegen/target/cuda.h"

#include <vector>

namespace ingot::codegen::cuda {

/// One grid for `attention`. For `attention_grad`, "dq" and "dkv", each if it stores anything.
std::vector<Grid> emitAttention(const Kernel& kernel, const Target& target);

} // namespace ingot::codegen::cuda
