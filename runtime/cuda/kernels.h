#pragma once

#include "runtime/cuda/memory.h"

#include <span>
#include <vector>

namespace ingot::cuda {

/// A program's kernels for the GPU, loaded there. The host's keep their places, empty.
class Kernels {
public:
  /// Throws an InputError if this GPU cannot run them.
  Kernels(const GpuInfo& gpu, const format::Program& program);

  /// One grid for calls that have one kernel and one number of tasks.
  void launch(std::span<const format::Call* const> calls, const Arena& arena,
              CUstream stream) const;

private:
  struct Kernel {
    const format::Kernel& description;
    CUfunction function = nullptr;
    size_t parameterBytes = 0;
  };

  Kernel find(const GpuInfo& gpu, const format::Kernel& description) const;

  std::vector<DriverHandle<CUmodule>> modules_;
  std::vector<Kernel> kernels_;
};

} // namespace ingot::cuda
