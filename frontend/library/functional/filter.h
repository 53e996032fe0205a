// Linear maps along one axis that are known as the graph is built: flips, paddings and resizings.
#pragma once

#include <ingot/tensor.h>

#include <functional>
#include <vector>

namespace ingot::inline library {

struct Tap {
  /// Clamped into the axis.
  int64_t position;
  double weight = 1;
};

/// What one position of the result reads.
using Taps = std::vector<Tap>;

/// Makes an axis, counted from 0, `size` long. Unless x is f32, each position has one tap of
/// weight 1.
Tensor filtered(const Tensor& x, int axis, int64_t size,
                const std::function<Taps(int64_t)>& tapsOf);

} // namespace ingot::inline library
