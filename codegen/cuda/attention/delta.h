// For a gradient of attention whose fusion also sums its `delta`.
#pragma once

#include "codegen/kernel/kernel.h"

#include <string>

namespace ingot::codegen::cuda {

/// Defines what delta.cu needs:
///
///   constexpr int kDeltaLanes;  // the threads that share one query's sum, as in a row kernel
///   float partOfDelta(const Arguments& a, Index batch, Index head, Index query, int lane);
///   float* deltaAddress(const Arguments& a, Index batch, Index head, Index query);
std::string deltaFunctions(const Kernel& kernel);

} // namespace ingot::codegen::cuda
