#pragma once

#include <string>

namespace ingot::detail {

/// Text that changes with any code that affects a compiled program: the binary that holds the
/// compiler, LLVM, MLIR and, for a GPU, NVRTC, which must have been loaded by then.
std::string buildId(bool isForGpu);

} // namespace ingot::detail
