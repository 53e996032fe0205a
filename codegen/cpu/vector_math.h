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
/// A quicker `exp` for the weights of a softmax, where x is at most 0.
Val softmaxExp(Val x);

/// Between f32 and the vectors that hold another `element` type.
Val widen(Val x, mlir::Type element);
Val narrowTo(KernelBuilder& k, Val x, mlir::Type element);

} // namespace ingot::codegen::cpu
