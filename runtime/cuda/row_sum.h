#pragma once

#include "runtime/cuda/driver.h"
#include "runtime/format/format.h"

namespace ingot::cuda {

/// The kernel of ordered sums, which NCCL cannot do: its reductions choose their own order.
class RowSum {
public:
  /// The GPU's context must be current.
  RowSum();

  /// Adds the first `bytes` of so many rows of F32 or I32 in order, into the row after them. The
  /// start, the stride and the bytes are multiples of 16.
  void launch(format::Element element, CUdeviceptr start, uint64_t stride, uint32_t rows,
              uint64_t bytes, CUstream stream) const;

private:
  DriverHandle<CUmodule> module_{driver().moduleUnload};
  CUfunction function_ = nullptr;
};

} // namespace ingot::cuda
