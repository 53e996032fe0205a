// What elementwise functions with a derivative of their own are built from.
#pragma once

#include "frontend/library/arguments.h"

#include <ingot/ops.h>
#include <ingot/regions.h>

#include <limits>

namespace ingot::inline library {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// `value`, an elementwise function of x whose derivative is `slope`.
inline Tensor withSlope(const Tensor& value, const Tensor& x, const Tensor& slope) {
  return withDerivative(value, {x}, [&](const Tensor& g) { return std::vector{g * slope}; });
}

/// The same for a function of two tensors of its own shape.
inline Tensor withSlopes(const Tensor& value, const Tensor& a, const Tensor& byA, const Tensor& b,
                         const Tensor& byB) {
  return withDerivative(value, {a, b},
                        [&](const Tensor& g) { return std::vector{g * byA, g * byB}; });
}

} // namespace ingot::inline library
