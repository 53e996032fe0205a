#pragma once

#include <string>

namespace ingot::detail {

/// Text that changes with any code that has a say in a compiled program: the binary that holds the
/// compiler, and LLVM, MLIR and NVRTC.
const std::string& buildId();

} // namespace ingot::detail
