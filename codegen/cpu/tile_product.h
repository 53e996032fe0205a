// The register tile that all matrix products, matmul's and attention's, are made of.
//
// Its operands are matrices of 32-bit *words*. A word is one term of the sum as an f32, or two as a
// pair of bf16 (bf16.h), so that packing, blocking and the tile are the same for both.
#pragma once

#include "codegen/cpu/prefetch.h"

namespace ingot::codegen::cpu {

/// A matrix of words in the cache.
struct Matrix {
  Pointer at(Num row, Num column) const;
  /// The part from an element on.
  Matrix from(Num row, Num column) const { return {at(row, column), rowStride, columnStride}; }
  Matrix transposed() const { return {start, columnStride, rowStride}; }

  Pointer start;
  int64_t rowStride;
  int64_t columnStride = 1;
};

/// How many terms of this type go into a word: 2 for bf16 if the target multiplies pairs, else 1.
int64_t termsPerWord(const Target& target, mlir::Type element);

struct Tile {
  int64_t rows;
  int64_t vectors;
  int64_t termsPerWord;
  /// The cache lines that it asks for in each step of its depth.
  int64_t prefetches = termsPerWord;
};

/// The words of one such step.
inline constexpr int64_t kStepWords = 4;

/// c = a b, or c += a b if `accumulates`, for one tile of c. The columns of b and c are adjacent.
/// Each sum takes its `depth` terms in order, by FMA, so cutting the depth in blocks changes no
/// bit. Meanwhile it prefetches from `upcoming`. The sums are stored times `factor`.
void multiplyTile(KernelBuilder& k, Tile tile, const Matrix& c, const Matrix& a, const Matrix& b,
                  Num depth, Val accumulates, const PrefetchStack& upcoming, double factor = 1);

} // namespace ingot::codegen::cpu
