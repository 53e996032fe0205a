// A CPU holds an fp8 number as its bits, in an i8, and converts it with integer arithmetic.
#pragma once

#include "codegen/kernel/emitter.h"

namespace ingot::codegen::cpu {

Val widenFp8(Val bits, mlir::Type format);

/// Rounds to nearest, ties to even, and saturates. A NaN stays one.
Val narrowToFp8(Val x, mlir::Type format);

} // namespace ingot::codegen::cpu
