#pragma once

#include "runtime/cuda/gpu.h"

namespace ingot::cuda {

/// A routine whose every run launches its entries' CUDA graphs, and waits once at its end.
std::unique_ptr<PreparedRoutine> replayAsGraphs(Gpu& gpu, const Routine& routine);

} // namespace ingot::cuda
