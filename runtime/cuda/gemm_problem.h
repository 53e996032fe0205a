// cuBLASLt has a bias epilogue only for a column-major result, and ours are row-major. Read as
// column-major, a matrix is its own transpose, so the library is asked for D = A B + beta C with
//
//   D = transpose(result),  A = transpose(rhs),  B = transpose(lhs),  C = transpose(addend).
#pragma once

#include "runtime/cuda/cublaslt.h"
#include "runtime/format/format.h"

namespace ingot::cuda {

/// An operand as the library sees it: column-major, with the sizes that it is stored in.
struct GemmOperand {
  /// `rows` and `columns` are those of our matrices.
  GemmOperand(const format::Matrices& matrices, int64_t batch, int64_t rows, int64_t columns);

  auto operator<=>(const GemmOperand&) const = default;

  format::Element element;
  int64_t batchStride;
  cublasOperation_t operation;
  int64_t storedRows, storedColumns, leading;
  /// The alignment of every column, in bytes. The library assumes 256 unless it is told.
  uint32_t alignment;
};

/// All that the choice of an algorithm depends on. An addend is no part of it, since the plan
/// decides whether one is fused.
struct GemmProblem {
  explicit GemmProblem(const format::Gemm& gemm);

  auto operator<=>(const GemmProblem&) const = default;

  int64_t batch, depth;
  GemmOperand a, b, d;
  /// 0 without a bias.
  uint32_t biasAlignment;
};

/// Every field, in one line.
std::string textOf(const GemmProblem& problem);
/// False where the library is known to fail.
bool isTrusted(const GemmProblem& problem, int capability);

LibraryHandle<cublasLtMatrixLayout_t> createLayout(const GemmOperand& operand, int64_t batch);
LibraryHandle<cublasLtMatmulDesc_t> createOperation(const GemmProblem& problem);
LibraryHandle<cublasLtMatmulPreference_t> createPreference(const GemmProblem& problem,
                                                           uint64_t workspaceBytes);

} // namespace ingot::cuda
