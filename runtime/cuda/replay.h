#pragma once

#include "runtime/cuda/gpu.h"

namespace ingot::cuda {

/// A routine whose every run is one launch of a CUDA graph, and one wait at its end.
std::unique_ptr<PreparedRoutine> replayAsGraphs(Gpu& gpu, const Routine& routine);

} // namespace ingot::cuda
