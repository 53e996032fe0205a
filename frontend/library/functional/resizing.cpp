// Interpolation and adaptive pooling. Both work on one axis at a time, by a table of the
// positions that each new position reads.
#include "frontend/library/functional/filter.h"
#include "frontend/library/functional/images.h"
#include "frontend/library/functional/position_table.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/resampling.h>

#include <cmath>

namespace ingot {

namespace {

double cubic(double distance, double sharpness) {
  if (distance >= 2)
    return 0;
  return distance <= 1 ? cubicNear(distance, sharpness) : cubicFar(distance, sharpness);
}

/// `scale` is the distance of two new positions, in old ones.
Taps interpolationTaps(int64_t i, int64_t length, double scale, const InterpolateOptions& options) {
  const auto at = static_cast<double>(i);
  if (options.mode == Interpolation::nearest || options.mode == Interpolation::nearestExact) {
    // In f32, where PyTorch decides between two neighbours.
    const double point = options.mode == Interpolation::nearest ? at : at + 0.5;
    return {{static_cast<int64_t>(static_cast<float>(point) * static_cast<float>(scale)), 1}};
  }
  const bool isCubic = options.mode == Interpolation::cubic;
  const bool alignsCorners = options.alignCorners && !options.antialias;
  const double centre = alignsCorners ? at * scale : (at + 0.5) * scale - 0.5;
  const double stretch = options.antialias ? std::max(scale, 1.0) : 1;
  const double reach = (isCubic ? 2 : 1) * stretch;
  Taps taps;
  double total = 0;
  for (auto position = static_cast<int64_t>(std::floor(centre - reach)) + 1;
       static_cast<double>(position) < centre + reach; ++position) {
    // An antialiasing filter ends with the image. Any other repeats its edge.
    if (options.antialias && (position < 0 || position >= length))
      continue;
    const double distance = std::abs(static_cast<double>(position) - centre) / stretch;
    taps.push_back({position, isCubic ? cubic(distance, options.antialias ? -0.5 : kCubicSharpness)
                                      : 1 - distance});
    total += taps.back().weight;
  }
  for (Tap& tap : taps)
    tap.weight /= total;
  return taps;
}

Spatial spatial(const Shape& numbers) {
  Spatial each = 1;
  each.list = numbers;
  return each;
}

/// Each of `larger` over its own of `smaller`; empty unless all are whole.
Shape wholeRatios(Shape larger, const Shape& smaller) {
  for (size_t axis = 0; axis < larger.size(); ++axis) {
    if (larger[axis] % smaller[axis] != 0)
      return {};
    larger[axis] /= smaller[axis];
  }
  return larger;
}

/// The positions [first, second) that an adaptive pool's output i covers.
std::pair<int64_t, int64_t> binOf(int64_t i, int64_t length, int64_t size) {
  return {i * length / size, ((i + 1) * length - 1) / size + 1};
}

} // namespace

Tensor interpolate(const Tensor& x, const Spatial& size, const InterpolateOptions& options,
                   Here here) {
  const Call call("interpolate", here);
  const int axes = spatialAxesOf(call, x);
  const Shape sizes = perAxis(call, "a size", size, axes);
  const bool blends = options.mode == Interpolation::linear || options.mode == Interpolation::cubic;
  if (!blends && (options.alignCorners || options.antialias))
    call.reject("linear or cubic interpolation for alignCorners and antialias", "nearest");
  if (!options.scales.empty() && std::ssize(options.scales) != axes)
    call.reject(fmt::format("{} scales, or none", axes), std::to_string(options.scales.size()));
  if (const Shape factors = wholeRatios(sizes, lengthsOf(x));
      !factors.empty() && options.mode != Interpolation::cubic && !options.alignCorners &&
      options.scales.empty())
    return upsample(x, spatial(factors), options.mode);

  Tensor y = x;
  for (int axis = axes; axis > 0; --axis) {
    const auto from = static_cast<double>(x.size(axis));
    const auto to = static_cast<double>(sizes[axis - 1]);
    double scale = options.scales.empty() ? from / to : 1 / options.scales[axis - 1];
    if (!(std::abs(from / scale - to) < 1))
      call.reject(fmt::format("a scale that makes {} of {}", to, from),
                  fmt::format("{}", 1 / scale));
    if (options.alignCorners)
      scale = to > 1 ? (from - 1) / (to - 1) : 0;
    const int64_t length = x.size(axis);
    y = filtered(y, axis, sizes[axis - 1],
                 [&](int64_t i) { return interpolationTaps(i, length, scale, options); });
  }
  return y;
}

Tensor adaptiveAveragePool(const Tensor& x, const Spatial& size, Here here) {
  const Call call("adaptiveAveragePool", here);
  const Shape sizes = perAxis(call, "a size", size, spatialAxesOf(call, x));
  if (const Shape kernel = wholeRatios(lengthsOf(x), sizes); !kernel.empty())
    return averagePool(x, {.kernel = spatial(kernel)});
  Tensor y = x;
  for (int axis = 1; axis <= std::ssize(sizes); ++axis)
    y = filtered(y, axis, sizes[axis - 1], [&](int64_t i) {
      const auto [first, end] = binOf(i, x.size(axis), sizes[axis - 1]);
      Taps taps;
      for (int64_t position = first; position < end; ++position)
        taps.push_back({position, 1 / static_cast<double>(end - first)});
      return taps;
    });
  return y;
}

Tensor adaptiveMaxPool(const Tensor& x, const Spatial& size, Here here) {
  const Call call("adaptiveMaxPool", here);
  const Shape sizes = perAxis(call, "a size", size, spatialAxesOf(call, x));
  if (const Shape kernel = wholeRatios(lengthsOf(x), sizes); !kernel.empty())
    return maxPool(x, {.kernel = spatial(kernel)});
  return adaptiveMaxPoolWithIndices(x, size).values;
}

Selection adaptiveMaxPoolWithIndices(const Tensor& x, const Spatial& size, Here here) {
  const Call call("adaptiveMaxPoolWithIndices", here);
  const Shape sizes = perAxis(call, "a size", size, spatialAxesOf(call, x));
  if (const Shape kernel = wholeRatios(lengthsOf(x), sizes); !kernel.empty())
    return maxPoolWithIndices(x, {.kernel = spatial(kernel)});
  // The taps of each bin in row-major order. Along an axis, a short bin repeats its last.
  const Shape lengths = lengthsOf(x);
  Shape widest(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    for (int64_t bin = 0; bin < sizes[axis]; ++bin) {
      const auto [first, end] = binOf(bin, lengths[axis], sizes[axis]);
      widest[axis] = std::max(widest[axis], end - first);
    }
  const int64_t taps = elementCount(widest);
  const Tensor bins = positionTable(x, {elementCount(sizes), taps}, [&](int64_t i) {
    int64_t bin = i / taps;
    int64_t tap = i % taps;
    int64_t position = 0;
    for (int64_t axis = std::ssize(sizes) - 1, stride = 1; axis >= 0; stride *= lengths[axis--]) {
      const auto [first, end] = binOf(bin % sizes[axis], lengths[axis], sizes[axis]);
      position += std::min(first + tap % widest[axis], end - 1) * stride;
      bin /= sizes[axis];
      tap /= widest[axis];
    }
    return position;
  });
  Shape shape = x.shape();
  std::ranges::copy(sizes, shape.begin() + 1);
  const Selection found = indexMax(reshape(x, {x.size(0), -1, x.size(-1)}), 1, bins);
  return {reshape(found.values, shape), reshape(found.indices, shape)};
}

} // namespace ingot
