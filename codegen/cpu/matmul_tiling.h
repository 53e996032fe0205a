#pragma once

#include "codegen/cpu/kernel_builder.h"

namespace ingot::codegen::cpu {

struct MatmulShape {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// How a matmul is cut for the cache and for threads. A task owns one block of rows and columns.
struct MatmulTiling {
  /// The tiling with the least estimated time on the target's cores.
  static MatmulTiling choose(const MatmulShape& shape, const Target& target);

  Blocks rows;
  /// A multiple of the register tile's width.
  Blocks columns;
  Blocks depth;
  /// The rows of the left operand that are packed at a time.
  int64_t band;
};

} // namespace ingot::codegen::cpu
