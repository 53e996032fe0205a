// Loads and stores of vectors whose lanes lie in memory in any fixed pattern. Memory is accessed in
// contiguous pieces, and shuffles take the elements to their lanes: a CPU's own gathers and
// scatters take several cycles for each lane.
#pragma once

#include "codegen/cpu/kernel_builder.h"

namespace ingot::codegen::cpu {

/// Which element each lane of a vector holds, as its offset from some address.
using Offsets = llvm::SmallVector<int64_t, 16>;
/// The offset of a lane that may hold anything.
inline constexpr int64_t kUnused = INT64_MIN;

/// Reads nothing outside the least and the greatest offset. `convert` is applied to each piece of
/// memory before it is shuffled.
Vals loadVectors(KernelBuilder& k, Pointer from, llvm::ArrayRef<Offsets> vectors,
                 llvm::function_ref<Val(Val)> convert = {});
/// Writes those elements and no others. Lanes with equal offsets must hold equal values.
void storeVectors(KernelBuilder& k, Pointer to, llvm::ArrayRef<Offsets> vectors,
                  const Vals& values);
/// Makes the `wanted` vectors out of the elements that `values` hold.
Vals rearrange(KernelBuilder& k, const Vals& values, llvm::ArrayRef<Offsets> held,
               llvm::ArrayRef<Offsets> wanted);

/// The instructions that `loadVectors` emits. Storing takes about as many.
struct Traffic {
  static Traffic of(llvm::ArrayRef<Offsets> vectors);

  int64_t accesses = 0;
  int64_t shuffles = 0;
};

} // namespace ingot::codegen::cpu
