// The register tile that all matrix products, matmul's and attention's, are made of.
#pragma once

#include "codegen/cpu/prefetch.h"

namespace ingot::codegen::cpu {

/// An f32 matrix in the cache.
struct Matrix {
  Pointer at(Num row, Num column) const;
  /// The part from an element on.
  Matrix from(Num row, Num column) const { return {at(row, column), rowStride, columnStride}; }
  Matrix transposed() const { return {start, columnStride, rowStride}; }

  Pointer start;
  int64_t rowStride;
  int64_t columnStride = 1;
};

struct Tile {
  int64_t rows;
  int64_t vectors;
};

/// c = a b, or c += a b if `accumulates`, for one tile of c. The columns of b and c are adjacent.
/// Each sum takes its `depth` terms in order, by FMA, so cutting the depth in blocks changes no
/// bit. Meanwhile it prefetches from `upcoming`.
void multiplyTile(KernelBuilder& k, Tile tile, const Matrix& c, const Matrix& a, const Matrix& b,
                  Num depth, Val accumulates, const PrefetchStack& upcoming);

} // namespace ingot::codegen::cpu
