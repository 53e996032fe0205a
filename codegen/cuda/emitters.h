// One emitter for each kind of fusion; others are in attention/ and reductions/. The order of a sum
// depends on the shape of the op that sums and on nothing else.
#pragma once

#include "codegen/cuda/source/grid.h"

namespace ingot::codegen::cuda {

Grid emitLoop(const Kernel& kernel);
/// A grouped product too.
Grid emitMatmul(const Kernel& kernel);
Grid emitGather(const Kernel& kernel);
Grid emitScatter(const Kernel& kernel);
Grid emitUpdate(const Kernel& kernel);
Grid emitRowUpdate(const Kernel& kernel);

/// The threads of a block, where nothing speaks for another number.
inline constexpr int kThreads = 256;

} // namespace ingot::codegen::cuda
