// Gradients as tensors of the graph.
#pragma once

#include <ingot/tensor.h>

#include <vector>

namespace ingot {

/// The gradient of the scalar `y` with respect to `x`, which may be any f32 tensor that `y` is
/// computed from. It is made of ordinary ops, so a loss may use it, and `grad` may be taken of it.
///
///     Tensor u = net(s, x), ux = grad(sum(u), x), uxx = grad(sum(ux), x);
Tensor grad(const Tensor& y, const Tensor& x, Here here = Here::current());

/// The gradients for several tensors, from one backward pass.
std::vector<Tensor> grad(const Tensor& y, const std::vector<Tensor>& xs,
                         Here here = Here::current());

} // namespace ingot
