// The emitters of the ops in ir/ods/along.td. Each computes a piece of a line into scratch memory,
// mostly one element at a time, and then runs what is fused behind the op on vectors of that piece.
#pragma once

#include "codegen/cpu/emitters.h"

namespace ingot::codegen::cpu {

int64_t emitGatherAlong(KernelBuilder& k);
int64_t emitScatterAlong(KernelBuilder& k);
int64_t emitCumulate(KernelBuilder& k);
int64_t emitArgsort(KernelBuilder& k);

/// Scratch memory for `count` elements of any type, and for a vector to overhang them.
inline Pointer scratchOf(KernelBuilder& k, int64_t count, mlir::Type element) {
  const int64_t words = llvm::divideCeil((count + k.lanes) * ir::bytesOf(element), sizeof(float));
  return {k.scratch(words).address, element};
}

} // namespace ingot::codegen::cpu
