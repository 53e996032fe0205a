// What resizing and sampling an image share.
#pragma once

#include "frontend/library/arguments.h"

#include <ingot/ops.h>
#include <ingot/vision.h>

#include <algorithm>

namespace ingot::inline library {

/// The number of spatial axes of x.
inline int spatialAxesOf(const Call& call, const Tensor& x) {
  if (x.dtype() != f32 || x.rank() < 3 || x.rank() > 5)
    call.reject("f32 [batch, height, width, channels], or one or three spatial axes", describe(x));
  return x.rank() - 2;
}

/// The sizes between the batch and the channels.
inline Shape lengthsOf(const Tensor& x) { return {x.shape().begin() + 1, x.shape().end() - 1}; }

/// A number for each of `axes`, none below `least`.
inline Shape perAxis(const Call& call, std::string_view what, const Spatial& given, int axes,
                     int64_t least = 1) {
  Shape numbers = given.list.size() == 1 ? Shape(axes, given.list.front()) : given.list;
  if (std::ssize(numbers) != axes || std::ranges::min(numbers) < least ||
      std::ranges::max(numbers) > 1 << 24)
    call.reject(fmt::format("{} from {} to 2^24 for each of {} spatial axes", what, least, axes),
                toString(given.list));
  return numbers;
}

/// Keys's cubic filter with the parameter a, at distances up to 1 and from 1 to 2. For a number
/// or a tensor.
auto cubicNear(const auto& d, double a) { return ((a + 2) * d - (a + 3)) * d * d + 1; }
auto cubicFar(const auto& d, double a) { return (((d - 5) * d + 8) * d - 4) * a; }

/// PyTorch's a, except where it antialiases.
inline constexpr double kCubicSharpness = -0.75;

} // namespace ingot::inline library
