#pragma once

#include "runtime/cuda/memory.h"

#include <memory>

namespace ingot::cuda {

/// A program's matmuls on cuBLASLt. An algorithm follows from the shapes, the GPU and the library's
/// version, never from a timing, so two runs give the same bits.
class Gemms {
public:
  /// Chooses every algorithm and runs it once on whatever the arena holds, since the library may
  /// load code at the first use, which would break a capture. Each result is overwritten. Warns of
  /// each shape that is left to its fallback.
  Gemms(const GpuInfo& gpu, const format::Program& program, const Arena& arena, CUstream stream);
  ~Gemms();

  /// Whether the library has an algorithm that we trust. If not, the fallback must run.
  bool covers(const format::Gemm& gemm) const;
  void launch(const format::Gemm& gemm, bool isFirstMicroBatch) const;

private:
  class Library;
  /// Null if the program has no matmul for it.
  std::unique_ptr<Library> library_;
};

} // namespace ingot::cuda
