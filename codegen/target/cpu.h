#pragma once

#include <llvm/Support/Error.h>

#include <cstdint>
#include <string>
#include <vector>

namespace ingot::codegen::cpu {

inline constexpr int64_t kCacheLine = 64;

/// How kernels multiply bf16 operands.
enum class Bf16Products : uint8_t {
  /// As f32, by FMAs.
  widened,
  /// In pairs, by AVX-512's `vdpbf16ps`.
  native,
  /// In pairs, by the two FMAs that `vdpbf16ps` stands for.
  simulated,
};

/// The CPU to generate code for. All of this decides speed, and none of it a bit of any result.
struct Target {
  /// By LLVM's name for an x86-64 or AArch64 CPU; an empty name or "native" is this machine.
  /// "simulated-NAME" has that CPU's vectors, tiles and packing, in this machine's instructions.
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
  Bf16Products bf16 = Bf16Products::widened;
  /// The L2 cache of one core.
  int64_t cacheBytes = 512 << 10;
  /// Work is cut so that this many cores can share it evenly.
  int64_t cores = 8;
};

} // namespace ingot::codegen::cpu
