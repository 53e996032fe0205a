#pragma once

#include <nvtx3/nvToolsExt.h>

namespace ingot::cuda {

/// Names a stretch of this thread's time for NVIDIA's profilers. Without one it costs a branch.
class Range {
public:
  explicit Range(const char* name) { nvtxRangePushA(name); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nvtxRangePop(); }
};

} // namespace ingot::cuda
