// Functions without parameters, composed from the primitives of ops.h.
#pragma once

#include <ingot/ops.h>
#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <vector>

namespace ingot {

// These give the variable a new value. Other copies of the old tensor keep theirs.

Tensor& operator+=(Tensor& a, const Operand& b);
Tensor& operator-=(Tensor& a, const Operand& b);
Tensor& operator*=(Tensor& a, const Operand& b);
Tensor& operator/=(Tensor& a, const Operand& b);

// Arithmetic.

Tensor mean(const Tensor& x, const Axes& axes = {}, Here here = Here::current());
Tensor square(const Tensor& x, Here here = Here::current());
/// 1 / sqrt(x)
Tensor rsqrt(const Tensor& x, Here here = Here::current());
/// A negative x needs a whole exponent, and otherwise gives NaN.
Tensor pow(const Tensor& x, double exponent, Here here = Here::current());
/// The gradient passes where low <= x <= high.
Tensor clamp(const Tensor& x, double low, double high, Here here = Here::current());

// Activations. Their gradients are finite for every finite input.

/// The gradient at 0 is 0.
Tensor relu(const Tensor& x, Here here = Here::current());
Tensor sigmoid(const Tensor& x, Here here = Here::current());
/// x * sigmoid(x)
Tensor silu(const Tensor& x, Here here = Here::current());
/// log(1 + exp(x))
Tensor softplus(const Tensor& x, Here here = Here::current());
/// GELU through tanh, as in GPT-2.
Tensor gelu(const Tensor& x, Here here = Here::current());
/// GELU through erf: x times the normal distribution function.
Tensor geluErf(const Tensor& x, Here here = Here::current());

Tensor softmax(const Tensor& x, int axis = -1, Here here = Here::current());
Tensor logSoftmax(const Tensor& x, int axis = -1, Here here = Here::current());
/// log(sum(exp(x))), without overflow.
Tensor logSumExp(const Tensor& x, const Axes& axes = {}, Here here = Here::current());

// Order along an axis.

/// Each element plus all before it, for f32 or i32.
Tensor cumsum(const Scope& scope, const Tensor& x, int axis = -1, Here here = Here::current());

struct TopK {
  /// [..., k], greatest first. The gradient goes to the elements that were taken.
  Tensor values;
  /// i32 [..., k]
  Tensor indices;
};

/// The k greatest elements of the last axis. Of equal ones the first wins, and a NaN is above
/// infinity.
TopK topK(const Scope& scope, const Tensor& x, int64_t k, Here here = Here::current());

// Making and cutting tensors.

/// `value` in the shape and type of x.
Tensor fullLike(const Tensor& x, double value, Here here = Here::current());
/// Lengthens one axis by `before` and `after` positions that hold `value`.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value = 0,
           Here here = Here::current());
/// Cuts one axis into pieces whose `sizes` add up to its length.
std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<int64_t>& sizes,
                          Here here = Here::current());
/// i32 [...] -> f32 [..., classes]. An index outside [0, classes) gives a row of zeros.
Tensor oneHot(const Scope& scope, const Tensor& indices, int64_t classes,
              Here here = Here::current());
/// Gaussian with mean 0 and standard deviation 1, keyed like `uniform`.
Tensor normal(const Scope& scope, const Shape& shape, Here here = Here::current());

} // namespace ingot
