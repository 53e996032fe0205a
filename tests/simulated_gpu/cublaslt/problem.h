#pragma once

#include "tests/simulated_gpu/cublaslt/descriptors.h"

#include <cuda.h>

namespace ingot::sim::cublaslt {

int64_t bytesOf(cudaDataType type);
/// From the first element to the end of the last.
uint64_t extentOf(const Layout& layout);

/// D = alpha scaleA scaleB op(A) op(B) + beta C + bias, where op(A) is m x k and op(B) is k x n.
struct Problem {
  /// Throws a Refusal if the real library would refuse the descriptors, or is known to miscompute.
  void check() const;

  int64_t m() const { return d.rows; }
  int64_t n() const { return d.columns; }
  int64_t k() const { return operation.transposeA == CUBLAS_OP_N ? a.columns : a.rows; }
  bool hasBias() const { return operation.epilogue == CUBLASLT_EPILOGUE_BIAS; }
  bool hasFp8() const { return bytesOf(a.type) == 1; }
  cudaDataType biasType() const { return hasFp8() && d.type == CUDA_R_32F ? CUDA_R_16BF : d.type; }

  Operation operation;
  Layout a, b, c, d;
};

/// Throws a Refusal if the settings contradict each other.
void check(const Algorithm& algorithm);

/// One call of cublasLtMatmul, with all that it froze.
struct Matmul {
  /// Throws a Refusal unless the addresses suit the problem and the algorithm.
  void check() const;
  /// On the simulated stream's turn.
  void run() const;

  Problem problem;
  Algorithm algorithm;
  float alpha, beta;
  CUdeviceptr a, b, c, d, workspace;
  uint64_t workspaceBytes;
};

} // namespace ingot::sim::cublaslt
