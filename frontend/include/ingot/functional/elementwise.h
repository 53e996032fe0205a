// Elementwise functions of f32, with the C library's infinities and NaNs. An Operand is a tensor
// or a number, and two of them broadcast.
#pragma once

#include <ingot/functions.h>

namespace ingot {

// Tests, which also take i32.

Tensor isNan(const Tensor& x, Here here = Here::current());
Tensor isInf(const Tensor& x, Here here = Here::current());
Tensor isFinite(const Tensor& x, Here here = Here::current());

// Steps, which also take i32. They have no gradient.

/// -1, 0 or 1; 0 for a NaN.
Tensor sign(const Tensor& x, Here here = Here::current());
Tensor ceil(const Tensor& x, Here here = Here::current());
Tensor trunc(const Tensor& x, Here here = Here::current());
/// Ties go to the even neighbour.
Tensor round(const Tensor& x, Here here = Here::current());

/// The size of `magnitude` with the sign of `sign`.
Tensor copySign(const Operand& magnitude, const Operand& sign);
/// minimum(maximum(x, low), high), so x shares the gradient with a bound that it equals.
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
/// `start` at a weight of 0, and exactly `end` at 1.
Tensor lerp(const Operand& start, const Operand& end, const Operand& weight);
/// Replaces NaN by `nan`, and infinities by the largest finite numbers.
Tensor nanToNum(const Tensor& x, double nan = 0, Here here = Here::current());

// Exponentials and logarithms.

/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x, Here here = Here::current());
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x, Here here = Here::current());
/// These two are exact at powers of 2.
Tensor exp2(const Tensor& x, Here here = Here::current());
Tensor log2(const Tensor& x, Here here = Here::current());
Tensor log10(const Tensor& x, Here here = Here::current());
/// A negative base needs a whole exponent, and otherwise gives NaN.
Tensor pow(const Operand& base, const Operand& exponent);
/// log(exp(a) + exp(b)), without overflow.
Tensor logAddExp(const Operand& a, const Operand& b);
/// x log(y), and 0 where x is 0.
Tensor xlogy(const Operand& x, const Operand& y);
/// The inverse of `sigmoid`.
Tensor logit(const Tensor& x, Here here = Here::current());

// Trigonometric and hyperbolic functions.

Tensor tan(const Tensor& x, Here here = Here::current());
Tensor asin(const Tensor& x, Here here = Here::current());
Tensor acos(const Tensor& x, Here here = Here::current());
/// The angle of the point (x, y). At the origin this and `hypot` have a gradient of 0.
Tensor atan2(const Operand& y, const Operand& x);
/// sqrt(a^2 + b^2), without overflow.
Tensor hypot(const Operand& a, const Operand& b);
Tensor sinh(const Tensor& x, Here here = Here::current());
Tensor cosh(const Tensor& x, Here here = Here::current());
Tensor asinh(const Tensor& x, Here here = Here::current());
Tensor acosh(const Tensor& x, Here here = Here::current());
Tensor atanh(const Tensor& x, Here here = Here::current());

} // namespace ingot
