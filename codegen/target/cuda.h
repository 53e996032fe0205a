#pragma once

#include "codegen/target/cpu.h"

#include <llvm/Support/Error.h>

#include <cstdint>
#include <optional>
#include <string>

namespace ingot::codegen::cuda {

/// The GPU to generate code for.
struct Target {
  /// By NVRTC's name for it, from "sm_80" to "sm_121". "sm_90a" is sm_90 with the instructions that
  /// no other GPU has. A GPU's usual name, such as "h100", stands for its architecture.
  static llvm::Expected<Target> named(llvm::StringRef arch);

  bool hasFp8() const { return capability >= 89; }

  std::string arch;
  /// The compute capability times ten: 80 for sm_80.
  int capability = 0;
  /// The most shared memory that one block may have, static and dynamic together.
  int64_t sharedBytes = 0;
  /// Four warps can multiply together, as only on sm_90a.
  bool hasWarpgroups = false;
  /// The host's CPU, for a program that may offload.
  std::optional<cpu::Target> host = {};
  /// For estimates: the GPU, if it was asked for by name.
  std::string gpu = {};
  /// Its kernels may come from the compile cache, and go there.
  bool keepsKernels = false;
};

inline constexpr int kWarp = 32;
/// The registers of one multiprocessor.
inline constexpr int64_t kRegisters = 65536;
/// The shared memory that every GPU from sm_80 on allows a block.
inline constexpr int64_t kPortableSharedBytes = int64_t{99} * 1024;
/// A GPU keeps this much of its shared memory for each block.
inline constexpr int64_t kReservedSharedBytes = 1024;
/// The widest access to memory that one thread can make.
inline constexpr int64_t kVectorBytes = 16;

} // namespace ingot::codegen::cuda
