// Vector forms of the scalar body's ops. Left alone, LLVM would call libm for each lane of exp or
// sin, and a runtime routine for each bf16 rounding.
#pragma once

#include "codegen/cpu/kernel_builder.h"

namespace ingot::codegen::cpu {

/// `op`, an arith or math op on scalars, applied to vectors.
Val vectorize(KernelBuilder& k, mlir::Operation* op, llvm::ArrayRef<Val> operands);

/// Within 2 units in the last place, for every normal result.
Val exp(Val x);
Val log(Val x);

/// Between f32 and the bits of a bf16.
Val widenBf16(Val bits);
Val narrowToBf16(Val x);

} // namespace ingot::codegen::cpu
