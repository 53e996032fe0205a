// Activations beyond those of functions.h. At a kink each has the gradient that PyTorch gives.
#pragma once

#include <ingot/functions.h>

namespace ingot {

/// log(sigmoid(x)), without underflow.
Tensor logSigmoid(const Tensor& x, Here here = Here::current());
/// x above 0, and else `slope` x. With a parameter as its slope it is PReLU.
Tensor leakyRelu(const Tensor& x, const Operand& slope = 0.01, Here here = Here::current());
/// x above 0, and else alpha (exp(x) - 1).
Tensor elu(const Tensor& x, double alpha = 1, Here here = Here::current());
Tensor selu(const Tensor& x, Here here = Here::current());
/// `clamp`, but with a gradient of 0 at the bounds.
Tensor hardTanh(const Tensor& x, double low = -1, double high = 1, Here here = Here::current());
/// hardTanh(x + 3, 0, 6) / 6
Tensor hardSigmoid(const Tensor& x, Here here = Here::current());
/// x hardSigmoid(x)
Tensor hardSwish(const Tensor& x, Here here = Here::current());
/// x tanh(softplus(x))
Tensor mish(const Tensor& x, Here here = Here::current());
/// x / (1 + |x|)
Tensor softSign(const Tensor& x, Here here = Here::current());
/// The first half of an axis times the sigmoid of the second.
Tensor glu(const Tensor& x, int axis = -1, Here here = Here::current());

} // namespace ingot
