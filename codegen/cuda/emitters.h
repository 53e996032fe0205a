// One emitter for each kind of fusion; attention's is in attention/. The order of a sum depends on
// the shape of the op that sums and on nothing else.
#pragma once

#include "codegen/cuda/source/grid.h"

namespace ingot::codegen::cuda {

enum class SumOrder : uint8_t {
  fastest,
  /// The order that every back end can keep: kRowSums for a row, and a column from top to bottom.
  portable,
};

Grid emitLoop(const Kernel& kernel);
Grid emitRowReduction(const Kernel& kernel, SumOrder order);
Grid emitColumnReduction(const Kernel& kernel, SumOrder order);
Grid emitMatmul(const Kernel& kernel);
Grid emitGather(const Kernel& kernel);
Grid emitScatter(const Kernel& kernel);

/// The threads of a block, where nothing speaks for another number.
inline constexpr int kThreads = 256;

} // namespace ingot::codegen::cuda
