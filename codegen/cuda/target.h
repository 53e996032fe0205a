#pragma once

#include "codegen/cpu/target.h"

#include <llvm/Support/Error.h>

#include <cstdint>
#include <optional>
#include <string>

namespace ingot::codegen::cuda {

/// The GPU to generate code for.
struct Target {
  /// By NVRTC's name for it, from "sm_80" to "sm_120".
  static llvm::Expected<Target> named(llvm::StringRef arch);

  std::string arch;
  /// The compute capability times ten: 80 for sm_80.
  int capability = 0;
  /// The most shared memory that one block may have, static and dynamic together.
  int64_t sharedBytes = 0;
  /// The CPU beside it, for a program that may offload.
  std::optional<cpu::Target> host = {};
};

inline constexpr int kWarp = 32;
/// The widest access to memory that one thread can make.
inline constexpr int64_t kVectorBytes = 16;

} // namespace ingot::codegen::cuda
