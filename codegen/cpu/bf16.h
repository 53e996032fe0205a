// bf16 in vectors, held as its bits. Each function gives the same bits whether or not the target
// has an instruction for it, since kernels take subnormal numbers as zero as those instructions do.
#pragma once

#include "codegen/cpu/kernel_builder.h"

namespace ingot::codegen::cpu {

inline constexpr int64_t kNegativeZero = 0x8000;

Val widenBf16(Val bits);
/// The upper 16 bits of each f32, without rounding.
Val upperHalves(Val x);
/// Rounds to nearest, ties to even.
Val narrowToBf16(KernelBuilder& k, Val x);

// A *pair* is two consecutive terms of a sum in one 32-bit word, typed as an f32. The earlier term
// is the upper half, because `vdpbf16ps` takes that half first.

/// One pair from each lane of two vectors.
Val pairUp(Val earlier, Val later);
/// One pair from each two neighbouring lanes, so half as many lanes.
Val pairNeighbours(Val bits);
/// fma(a.later, b.later, fma(a.earlier, b.earlier, sum)) for vectors of pairs.
Val dotPairs(KernelBuilder& k, Val a, Val b, Val sum);

} // namespace ingot::codegen::cpu
