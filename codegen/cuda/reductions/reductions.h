// Row and column reductions, each with whatever is fused around it.
#pragma once

#include "codegen/cuda/source/grid.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen::cuda {

enum class SumOrder : uint8_t {
  fastest,
  /// The order that every back end can keep: kRowSums for a row, and a column from top to bottom.
  portable,
};

Grid emitRowReduction(const Kernel& kernel, SumOrder order, const Target& target);
/// For a row kernel that also reduces the columns of each block of rows.
Grid emitRowBlocks(const Kernel& kernel);
Grid emitColumnReduction(const Kernel& kernel, SumOrder order);

} // namespace ingot::codegen::cuda
