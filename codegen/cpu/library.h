#pragma once

#include "codegen/kernel/kernel.h"
#include "codegen/target/cpu.h"

#include <map>
#include <string>
#include <vector>

namespace ingot::codegen::cpu {

/// Kernels as one shared object that needs no other library.
struct Library {
  struct Function {
    std::string name;
    int64_t tasks = 0;
  };

  /// How far to compile. `sizes` are the tasks and the scratch.
  enum class Extent : uint8_t { sizes, code, codeAndSources };

  /// Compiles on all cores. The image does not depend on how many there are.
  static llvm::Expected<Library> compile(mlir::MLIRContext& context, llvm::ArrayRef<Kernel> kernels,
                                         const Target& target, Extent extent);

  /// The scratch bytes that a kernel needs for each thread, found without compiling it.
  static int64_t scratchOf(mlir::MLIRContext& context, const Kernel& kernel, const Target& target);

  /// One for each kernel, in order.
  std::vector<Function> functions;
  /// The LLVM IR of the kernels and their subroutines, by name, if it was asked for.
  std::map<std::string, std::string> sources;
  std::vector<uint8_t> image;
  /// The most scratch that any kernel needs for each thread.
  int64_t scratchBytes = 0;
  /// The extensions that the code needs.
  std::vector<std::string> features;
};

} // namespace ingot::codegen::cpu
