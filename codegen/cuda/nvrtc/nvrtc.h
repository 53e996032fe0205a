// NVIDIA's run-time compiler, which needs no GPU. A build without the CUDA toolkit has
// no_nvrtc.cpp in place of nvrtc.cpp.
#pragma once

#include "codegen/target/cuda.h"

#include <vector>

namespace ingot::codegen::cuda {

struct Binary {
  std::vector<uint8_t> cubin;
  std::string ptx;
  /// The assembler's account of registers, spills and static shared memory, as comment lines.
  std::string resources;
  bool spills = false;
};

/// Contracting a * b + c would make a rounding depend on what is fused. Subnormals are zero, as on
/// the CPU. NVRTC's cache would start the driver, and skip the assembler's report. A minimal
/// language, without textures and the runtime's types, compiles a little sooner to the same code.
inline std::vector<std::string> optionsFor(const Target& target) {
  return {"--gpu-architecture=" + target.arch,
          "--std=c++17",
          "--fmad=false",
          "--ftz=true",
          "--no-cache",
          "--minimal",
          "--ptxas-options=-v"};
}

/// An error if this build, or this machine, cannot compile for CUDA.
llvm::Error requireNvrtc();

/// `file` names the source in messages. Several threads may call this at once.
llvm::Expected<Binary> compileSource(const std::string& source, const std::string& file,
                                     const Target& target);

} // namespace ingot::codegen::cuda
