// The loops over rows and columns that plain kernels and reductions share.
#pragma once

#include "codegen/cpu/evaluator.h"

namespace ingot::codegen::cpu {

/// How many loads differ along the last axis, and not along `axis`.
int64_t sharedLoads(const Kernel& kernel, int64_t axis);

/// The rows of a space, cut into tasks.
Blocks rowBlocks(const Kernel& kernel);
/// Runs `body` for each row of one block, with what all rows share already computed.
void forRows(KernelBuilder& k, Val block, llvm::function_ref<void(Evaluator)> body);
/// `forVectors` along the last axis, with vectors of `width` lanes as far as they reach.
void forColumns(KernelBuilder& k, Val begin, Val end, int64_t width,
                llvm::function_ref<void(Val column, Mask mask)> body);

Val identityOf(KernelBuilder& k, const Reduction& reduction);
/// Combines kRowSums lanes in a halving tree, and gives the result in every lane.
Val combineLanes(KernelBuilder& k, ir::Reducer reducer, Val sums);

} // namespace ingot::codegen::cpu
