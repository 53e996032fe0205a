// The register tile that all matrix products, matmul's and attention's, are made of.
#pragma once

#include "codegen/cpu/kernel_builder.h"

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

/// The largest tile whose sums, one row of B and one element of A all fit in registers.
inline constexpr int64_t kTileVectors = 3;
inline int64_t tileRows(const Target& target) { return target.registers / (kTileVectors + 1); }

/// Cache lines to ask for while a tile computes: `lines` adjacent ones at each of `rows` places.
struct Prefetch {
  Val address;
  int64_t rowBytes;
  int64_t rows;
  int64_t lines;
};

struct Tile {
  int64_t rows;
  int64_t vectors;
};

/// c = a b, or c += a b if `accumulates`, for one tile of c. The columns of b and c are adjacent.
/// Each sum takes its `depth` terms in order, by FMA, so cutting the depth in blocks changes no
/// bit.
void multiplyTile(KernelBuilder& k, Tile tile, const Matrix& c, const Matrix& a, const Matrix& b,
                  Num depth, Val accumulates, llvm::ArrayRef<Prefetch> prefetches = {});

/// The same for a c of any static size; `columns` is a multiple of the vector width.
void multiply(KernelBuilder& k, const Matrix& c, const Matrix& a, const Matrix& b, int64_t rows,
              int64_t columns, int64_t depth, bool accumulates);

} // namespace ingot::codegen::cpu
