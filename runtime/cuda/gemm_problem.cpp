#include "runtime/cuda/gemm_problem.h"

#include "runtime/base/elements.h"
#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <bit>

namespace ingot::cuda {

namespace {

/// The largest alignment that cuBLASLt tells apart.
constexpr uint64_t kMaxAlignment = 256;
constexpr uint32_t kBiasAlignment = 16;

uint32_t alignmentOf(uint64_t bytes) { return 1U << std::countr_zero(bytes | kMaxAlignment); }

// The bindings stop compiling when a field is added and not printed.
std::string textOf(const GemmOperand& operand) {
  const auto& [element, batchStride, operation, rows, columns, leading, alignment] = operand;
  return fmt::format("{} {}x{}{} ld {} stride {} align {}", toString(dtypeOf(element)), rows,
                     columns, operation == CUBLAS_OP_T ? "T" : "", leading, batchStride, alignment);
}

} // namespace

GemmOperand::GemmOperand(const format::Matrices& matrices, int64_t batch, int64_t rows,
                         int64_t columns)
    : element(matrices.element()), batchStride(batch > 1 ? matrices.batch_stride() : 0) {
  const bool byRows = isRowMajor(matrices, columns);
  operation = byRows ? CUBLAS_OP_N : CUBLAS_OP_T;
  storedRows = byRows ? columns : rows;
  storedColumns = byRows ? rows : columns;
  leading = byRows ? matrices.row_stride() : matrices.column_stride();
  const uint64_t bytes = elementSize(dtypeOf(element));
  alignment = alignmentOf(matrices.buffer()->offset() | (leading * bytes) | (batchStride * bytes));
}

GemmProblem::GemmProblem(const format::Gemm& gemm)
    : batch(gemm.batch()), depth(gemm.depth()), a(*gemm.rhs(), batch, depth, gemm.columns()),
      b(*gemm.lhs(), batch, gemm.rows(), depth),
      d(*gemm.result(), batch, gemm.rows(), gemm.columns()),
      biasAlignment(gemm.bias() ? alignmentOf(gemm.bias()->offset()) : 0) {}

std::string textOf(const GemmProblem& problem) {
  const auto& [batch, depth, a, b, d, biasAlignment] = problem;
  return fmt::format("batch {}, depth {}, A {}, B {}, D {}, bias align {}", batch, depth, textOf(a),
                     textOf(b), textOf(d), biasAlignment);
}

LibraryHandle<cublasLtMatrixLayout_t> createLayout(const GemmOperand& operand, int64_t batch) {
  constexpr std::array kTypes = {CUDA_R_32F, CUDA_R_16BF,    CUDA_R_16F,    CUDA_R_32I,
                                 CUDA_R_8U,  CUDA_R_8F_E4M3, CUDA_R_8F_E5M2};
  const CublasLt& lt = cublasLt();
  LibraryHandle<cublasLtMatrixLayout_t> layout(lt.layoutDestroy);
  lt.layoutCreate(layout.slot(), kTypes.at(static_cast<size_t>(operand.element)),
                  operand.storedRows, operand.storedColumns, operand.leading);
  if (batch > 1) {
    set<int32_t>(lt.layoutSet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set<int64_t>(lt.layoutSet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                 operand.batchStride);
  }
  return layout;
}

LibraryHandle<cublasLtMatmulDesc_t> createOperation(const GemmProblem& problem) {
  const CublasLt& lt = cublasLt();
  LibraryHandle<cublasLtMatmulDesc_t> operation(lt.operationDestroy);
  // Never TF32: it rounds f32 operands, and some versions then read 16-bit operands as f32.
  lt.operationCreate(operation.slot(), CUBLAS_COMPUTE_32F, CUDA_R_32F);
  set<int32_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_TRANSA, problem.a.operation);
  set<int32_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_TRANSB, problem.b.operation);
  // Only a forward product has no E5M2 operand. Gradients need the more accurate sums.
  if (problem.a.element == format::Element::E4M3 && problem.b.element == format::Element::E4M3)
    set<int8_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
  if (problem.biasAlignment > 0)
    set<uint32_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  CUBLASLT_EPILOGUE_BIAS);
  return operation;
}

LibraryHandle<cublasLtMatmulPreference_t> createPreference(const GemmProblem& problem,
                                                           uint64_t workspaceBytes) {
  const CublasLt& lt = cublasLt();
  LibraryHandle<cublasLtMatmulPreference_t> preference(lt.preferenceDestroy);
  lt.preferenceCreate(preference.slot());
  set<uint64_t>(lt.preferenceSet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                workspaceBytes);
  // The other ways to join the parts of a split sum round each part to the result's type.
  set<uint32_t>(lt.preferenceSet, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto& [attribute, operand] :
       {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &problem.a),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &problem.b),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &problem.d),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &problem.d)})
    set<uint32_t>(lt.preferenceSet, preference, attribute, operand->alignment);
  return preference;
}

bool isTrusted(const GemmProblem& problem, int capability) {
  // On compute capability 12.x the library reads past an operand that a batch shares.
  const bool sharesOperand =
      problem.batch > 1 && (problem.a.batchStride == 0 || problem.b.batchStride == 0);
  if (sharesOperand && capability / 10 == 12)
    return false;
  return problem.biasAlignment == 0 || problem.biasAlignment >= kBiasAlignment;
}

} // namespace ingot::cuda
