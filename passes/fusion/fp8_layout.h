#pragma once

#include "passes/passes.h"

namespace ingot::passes {

/// Gives both operands of each fp8 matmul the one layout that a library takes: contiguous along the
/// depth, which zeros pad to a multiple of `kFp8Multiple`. The backward pass therefore reads
/// transposed copies. No bit changes.
void layOutFp8Operands(Function entry);

} // namespace ingot::passes
