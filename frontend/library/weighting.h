#pragma once

#include <ingot/tensor.h>

namespace ingot::inline library {

/// x * weights, except that a weight of zero cancels even infinity and NaN, forward and backward.
Tensor weighted(const Tensor& x, const Tensor& weights);

} // namespace ingot::inline library
