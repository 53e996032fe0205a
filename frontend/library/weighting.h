#pragma once

#include "frontend/library/arguments.h"

#include <ingot/tensor.h>

namespace ingot::inline library {

/// `weights` as f32, with trailing axes of size 1 so that they broadcast over `targets`.
Tensor alignWeights(const Call& call, const Tensor& weights, const Shape& targets);

/// x * weights, except that a weight of zero cancels even infinity and NaN, forward and backward.
Tensor weighted(const Tensor& x, const Tensor& weights);

} // namespace ingot::inline library
