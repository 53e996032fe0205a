#pragma once

#include "runtime/cuda/admission.h"
#include "runtime/cuda/kernels.h"

#include <memory>

namespace ingot::cuda {

/// A program's matmuls on cuBLASLt.
class Gemms {
public:
  /// Adds a trial for each, and is of use once `admission` has settled.
  Gemms(const GpuInfo& gpu, const format::Program& program, const Arena& arena,
        const Kernels& kernels, Admission& admission, CUstream stream);
  ~Gemms();

  /// Lets the matmuls that run beside a collective leave it some SMs, where a trial shows that this
  /// changes no bit. It overwrites the arena.
  void leaveRoomForCollectives(TrialRunner& runner);

  /// Whether the library has an admitted algorithm. If not, the fallback must run.
  bool covers(const format::Gemm& gemm) const;
  void launch(const format::Gemm& gemm, bool isFirstMicroBatch) const;

private:
  class Library;
  /// Null if the program has no matmul for it.
  std::unique_ptr<Library> library_;
};

} // namespace ingot::cuda
