// Division with a remainder, and the bits of i32. `&` and `|` are in ops.h.
//
// An i32 divided by 0 gives 0, with the dividend as its remainder.
#pragma once

#include <ingot/ops.h>

namespace ingot {

/// a / b of i32, rounded toward zero as in C.
Tensor quotient(const Operand& a, const Operand& b);

// These three take f32 too. A remainder is then exact while a / b is finite.

/// a / b, rounded down. It has no gradient.
Tensor floorDivide(const Operand& a, const Operand& b);
/// What `floorDivide` leaves, with the sign of b: Python's `%`, and not C's `remainder`.
Tensor remainder(const Operand& a, const Operand& b);
/// What division toward zero leaves, with the sign of a.
Tensor fmod(const Operand& a, const Operand& b);

// These two take booleans too.

Tensor operator^(const Operand& a, const Operand& b);
Tensor operator~(const Operand& x);

/// A count outside [0, 32) shifts all bits out. A shift to the right keeps the sign.
Tensor shiftLeft(const Operand& x, const Operand& count);
Tensor shiftRight(const Operand& x, const Operand& count);

} // namespace ingot
