#pragma once

#include <llvm/Support/Error.h>

#include <cstdint>
#include <string>
#include <vector>

namespace ingot::codegen::cpu {

inline constexpr int64_t kCacheLine = 64;

/// The CPU to generate code for. All of this decides speed, and none of it a bit of any result.
struct Target {
  /// By LLVM's name for an x86-64 or AArch64 CPU; an empty name or "native" is this machine.
  static llvm::Expected<Target> named(llvm::StringRef arch);

  std::string arch;
  std::string machine;
  std::string triple;
  /// The instruction set level that the code keeps to, and the extensions that make it up.
  std::string level;
  std::vector<std::string> features;

  /// f32 elements in a vector, and vector registers.
  int lanes = 8;
  int registers = 16;
  /// The L2 cache of one core.
  int64_t cacheBytes = 512 << 10;
  /// Work is cut so that this many cores can share it evenly.
  int64_t cores = 8;
};

} // namespace ingot::codegen::cpu
