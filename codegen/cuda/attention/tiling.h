// How an attention kernel cuts up its work. The tiling decides the order of all sums, so it follows
// from the op's shapes, types and options and from the target, and never from how its operands are
// laid out or fused.
#pragma once

#include "codegen/kernel/attention_problem.h"
#include "codegen/kernel/kernel.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen::cuda {

enum class AttentionPass : uint8_t { forward, queryGradient, keyGradient };

/// fragment.cu defines these fields.
struct AttentionTiling {
  static AttentionTiling choose(const Kernel& kernel, const AttentionProblem& problem,
                                AttentionPass pass, const Target& target);

  /// The rows of the scores that one block owns.
  int64_t rows() const { return warps * strips * 16; }
  /// A head's size with its padding: each slice is whole blocks of 16, or whole panels of 64.
  int64_t widthOf(int64_t size) const {
    return llvm::alignTo(size, usesWarpgroups ? 64 : 16 * slices);
  }
  bool usesTensorCores() const { return ir::isHalf(element); }

  /// The element type of the operands' tiles: their own type if that has 16 bits and the tiles fit,
  /// else f32.
  mlir::Type element;
  /// Whether the operands' tiles are in shared memory.
  bool staged = true;
  int64_t warps = 0, strips = 0, columns = 0, slices = 1;
  bool usesWarpgroups = false;
  int64_t sharedBytes = 0;
  int64_t blocks = 0;
  int64_t residentBlocks = 1;
};

} // namespace ingot::codegen::cuda
