#include "frontend/library/functional/images.h"

#include <ingot/functional/activations.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/indexing.h>
#include <ingot/functional/integers.h>
#include <ingot/functional/resampling.h>
#include <ingot/functional/shapes.h>

namespace ingot {

namespace {

/// What each point reads, all [batch, points, 1]. The position is i32 and in range.
struct Tap {
  Tensor position;
  Tensor weight;
  Tensor isInside;
};

/// Brings a coordinate, in pixels, into an axis of `length` as the padding says.
Tensor padded(Tensor at, int64_t length, const GridSampleOptions& options) {
  const auto last = static_cast<double>(length - 1);
  if (options.padding == GridPadding::zeros)
    return at;
  if (options.padding == GridPadding::reflection && length > 1) {
    const double low = options.alignCorners ? 0 : -0.5;
    const double span = last - 2 * low;
    const Tensor phase = fmod(abs(at - low), 2 * span);
    at = low + where(phase < span, phase, 2 * span - phase);
  }
  return hardTanh(at, 0, last);
}

/// Along one axis, for coordinates in [-1, 1].
std::vector<Tap> tapsOf(const Tensor& coordinates, int64_t length,
                        const GridSampleOptions& options) {
  const auto last = static_cast<double>(length - 1);
  const Tensor at = options.alignCorners ? (coordinates + 1) * (last / 2)
                                         : ((coordinates + 1) * (last + 1) - 1) * 0.5;
  const auto tap = [&](const Tensor& pixel, const Tensor& weight) {
    const Tensor isInside = (pixel >= 0) & (pixel <= last);
    return Tap{cast(where(isInside, pixel, 0), i32), weight, isInside};
  };
  if (options.mode == Interpolation::cubic) {
    const Tensor left = floor(at);
    const Tensor t = at - left;
    const auto pixel = [&](int step) { return padded(left + step, length, options); };
    return {tap(pixel(-1), cubicFar(t + 1, kCubicSharpness)),
            tap(pixel(0), cubicNear(t, kCubicSharpness)),
            tap(pixel(1), cubicNear(1 - t, kCubicSharpness)),
            tap(pixel(2), cubicFar(2 - t, kCubicSharpness))};
  }
  const Tensor inside = padded(at, length, options);
  if (options.mode != Interpolation::linear)
    return {tap(round(inside), fullLike(inside, 1))};
  const Tensor left = floor(inside);
  return {tap(left, 1 - (inside - left)), tap(left + 1, inside - left)};
}

} // namespace

Tensor gridSample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options,
                  Here here) {
  const Call call("gridSample", here);
  const int axes = spatialAxesOf(call, x);
  if (grid.dtype() != f32 || grid.rank() < 2 || grid.size(0) != x.size(0) || grid.size(-1) != axes)
    call.reject(fmt::format("an f32 grid [{}, ..., {}] for {}", x.size(0), axes, describe(x)),
                describe(grid));
  const Tensor points = reshape(grid, {x.size(0), -1, axes});
  const auto along = [&](int axis) {
    return tapsOf(slice(points, 2, axes - axis, axes - axis + 1), x.size(axis), options);
  };
  std::vector<Tap> taps = along(1);
  for (int axis = 2; axis <= axes; ++axis) {
    const std::vector<Tap> inners = along(axis);
    for (const Tap& outer : std::exchange(taps, {}))
      for (const Tap& inner : inners)
        taps.push_back({outer.position * x.size(axis) + inner.position, outer.weight * inner.weight,
                        outer.isInside & inner.isInside});
  }
  const Tensor pixels = flatten(x, 1, axes);
  Tensor total;
  for (const Tap& tap : taps) {
    const Tensor term = where(tap.isInside, gather(pixels, 1, tap.position), 0) * tap.weight;
    total = total.defined() ? total + term : term;
  }
  Shape shape = grid.shape();
  shape.back() = x.size(-1);
  return reshape(total, shape);
}

} // namespace ingot
