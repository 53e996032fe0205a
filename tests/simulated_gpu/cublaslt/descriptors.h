// What lies behind cuBLASLt's opaque handles, with the library's defaults.
#pragma once

#include "tests/simulated_gpu/cublaslt/status.h"

#include <array>
#include <cstdint>

namespace ingot::sim::cublaslt {

/// Column-major, with the sizes that it is stored in.
struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batchStride = 0;

  bool operator==(const Layout&) const = default;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transposeA = CUBLAS_OP_N;
  int32_t transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uint64_t bias = 0;
  /// -1: that of D.
  int32_t biasType = -1;
  /// 0: all of the GPU's.
  int32_t smCountTarget = 0;
  /// The addresses of the floats that multiply fp8 operands; 0 for a scale of 1.
  uint64_t scaleA = 0, scaleB = 0;
  int8_t fastAccumulation = 0;
};

/// In bytes, of A, B, C and D.
using Alignments = std::array<uint32_t, 4>;

struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  Alignments alignments = {256, 256, 256, 256};
};

/// What sets an algorithm apart. All of them pass every check, and the number is the id.
enum class Flaw : int32_t {
  none,
  /// It cannot be launched.
  broken,
  /// Its kernel reads outside its memory.
  faulting,
  /// The last element lacks one term.
  wrong,
  /// Every other run adds the terms backwards.
  varying,
  /// The sum starts from the addend.
  addsFirst,
  /// It reads C though beta is 0.
  readsC,
  /// It takes longer, and adds the terms backwards.
  slow,
  /// It adds the terms backwards when it has fewer SMs.
  countsSms,
  /// An uneven split loses the last terms, to stand for NVIDIA's bug 6580689.
  unevenLoses = 66,
};

/// What a cublasLtMatmulAlgo_t holds.
struct Algorithm {
  /// The parts that the sum is split into; 0 in one that the heuristic has not offered.
  int32_t splits = 0;
  uint32_t reduction = CUBLASLT_REDUCTION_SCHEME_NONE;
  uint64_t workspaceBytes = 0;
  Alignments alignments = {};
  Flaw flaw = Flaw::none;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <class Object, class Opaque> Object& behind(Opaque* handle) {
  require(handle != nullptr, "a descriptor or the algorithm is null");
  return *reinterpret_cast<Object*>(handle);
}

} // namespace ingot::sim::cublaslt
