// What an emitter makes of a fusion. `sourceOf` completes it to this file:
//
//   <prelude.cu>
//   using Index = int;                          // or long long, if some position needs it
//   struct Arguments { bf16* x0; float* x1; };  // one pointer for each of Kernel::arguments
//   struct Calls { Arguments of[12]; };
//   <definitions>
//   extern "C" __global__ void __launch_bounds__(<threads>, <residentBlocks>)
//   name(const __grid_constant__ Calls calls) {  // or each thread may copy `calls` to its stack
//     const Arguments a = calls.of[blockIdx.y];
//     <body>
//   }
#pragma once

#include "codegen/kernel/kernel.h"

#include <string>

namespace ingot::codegen::cuda {

/// One CUDA kernel. The grids of a fusion run one after another, and all get the same arguments.
struct Grid {
  /// Ends the kernel's name, to tell a fusion's grids apart: "dq". Empty if there is only one.
  std::string role;
  std::string definitions;
  std::string body;
  /// The blocks along x. The other two axes of the grid are not the emitter's to use.
  int64_t blocks = 1;
  /// The threads of a block, along x.
  int threads = 256;
  /// Dynamic shared memory.
  int64_t sharedBytes = 0;
  /// How many blocks should fit a multiprocessor at once, which limits the registers of a thread.
  /// The back end lowers it until nothing spills.
  int residentBlocks = 1;
  /// If not empty, a body with the same results and fewer registers, in case `body` still spills.
  std::string leanerBody = {};
};

/// The whole file, for launches of at most `calls` calls.
std::string sourceOf(const Kernel& kernel, const Grid& grid, llvm::StringRef name, int64_t calls);

/// The power of two, up to kVectorBytes, that an argument's address is sure to be a multiple of.
/// Fusions share code only if these agree.
int64_t alignmentOf(const Argument& argument);

/// How many neighbours along `axis` one aligned access can move, wherever a multiple of that number
/// starts: a power of two, at most kVectorBytes' worth. It is 1 unless the axis has stride 1.
int64_t accessWidth(const Argument& argument, const ir::Layout& at, int64_t axis);

} // namespace ingot::codegen::cuda
