// Running totals along an axis, at a cost that is linear in its length.
#pragma once

#include <ingot/functional/order.h>

namespace ingot {

// Of f32 or i32.

Tensor cumsum(const Tensor& x, int axis = -1, Here here = Here::current());
/// Its gradient is right at zeros too.
Tensor cumprod(const Tensor& x, int axis = -1, Here here = Here::current());
/// Of equal elements the latest wins, and so does a NaN.
Selection cummax(const Tensor& x, int axis = -1, Here here = Here::current());
Selection cummin(const Tensor& x, int axis = -1, Here here = Here::current());

// Of f32.

/// log(cumsum(exp(x))), without overflow or underflow.
Tensor logCumSumExp(const Tensor& x, int axis = -1, Here here = Here::current());
/// y[0] = x[0] and y[i] = decay[i] y[i - 1] + x[i], as in a diagonal state-space model or in
/// discounted returns. `decay` broadcasts to x.
Tensor linearRecurrence(const Tensor& x, const Operand& decay, int axis = -1,
                        Here here = Here::current());

} // namespace ingot
