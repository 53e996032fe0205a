// Resizing and sampling images, and their patches.
#include "importer/ops/images.h"
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/functional/resampling.h>
#include <ingot/functional/shapes.h>
#include <ingot/ops.h>

namespace ingot::importer {

namespace {

template <Interpolation Mode, bool Antialias = false> Results resized(const Call& c) {
  const int axes = c.self().rank() - 2;
  InterpolateOptions options{.mode = Mode,
                             .alignCorners = c.flag("align_corners"),
                             .antialias = Antialias,
                             .scales = c.numbers("scale_factors")};
  for (const char* name : {"scales", "scales_d", "scales_h", "scales_w"})
    if (c.has(name))
      options.scales.push_back(c.number(name));
  return channelsFirst(c, interpolate(channelsLast(c.self(), axes), resultSize(c, axes), options));
}

Results sampled(const Call& c) {
  constexpr Interpolation kModes[] = {Interpolation::linear, Interpolation::nearest,
                                      Interpolation::cubic};
  const int64_t mode = c.integer("interpolation_mode");
  const int64_t padding = c.integer("padding_mode");
  if (mode < 0 || mode > 2 || padding < 0 || padding > 2)
    fail("grid_sampler has no such mode");
  return channelsFirst(
      c, gridSample(channelsLast(c.self(), c.self().rank() - 2), c.tensor("grid"),
                    {kModes[mode], static_cast<GridPadding>(padding), c.flag("align_corners")}));
}

PatchOptions patchesOf(const Call& c) {
  return {spatialOf(c.integers("kernel_size"), 2), spatialOf(c.integers("stride"), 2),
          spatialOf(c.integers("padding"), 2), spatialOf(c.integers("dilation"), 2)};
}

/// PyTorch's patches are [batch, channels x kernel, windows].
Results patches(const Call& c) {
  return selectedAsFloats(c, [&](const Value& images) {
    const Value windows = im2col(channelsLast(images, 2), patchesOf(c));
    return windows.permuted({0, 5, 3, 4, 1, 2}).reshaped(c.shape());
  });
}

Results foldedPatches(const Call& c) {
  const PatchOptions options = patchesOf(c);
  const Spatial size = resultSize(c, 2);
  Shape shape = {c.self().rank() == 3 ? c.self().size(0) : 1, c.shape().at(c.shape().size() - 3),
                 options.kernel.list[0], options.kernel.list[1]};
  for (const int axis : {0, 1}) {
    const int64_t reach = options.dilation.list[axis] * (options.kernel.list[axis] - 1);
    const int64_t room = size.list[axis] + (2 * options.padding.list[axis]) - reach - 1;
    shape.push_back((room / std::max<int64_t>(options.stride.list[axis], 1)) + 1);
  }
  const Value windows = c.self().reshaped(shape).permuted({0, 4, 5, 2, 3, 1});
  return channelsFirst(c, col2im(windows.whole(), size, options));
}

/// theta [batch, axes, axes + 1] times each point (x, y, ..., 1).
Results affineGrid(const Call& c) {
  const Tensor theta = c.tensor("theta");
  const int axes = static_cast<int>(theta.size(1));
  Shape ofEachImage(axes + 2, 1);
  ofEachImage.front() = theta.size(0);
  ofEachImage.back() = axes;
  Tensor grid = reshape(select(theta, 2, axes), ofEachImage);
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t count = c.shape().at(axes - axis);
    const double end = c.flag("align_corners") && count > 1 ? 1 : 1 - (1.0 / count);
    Shape along(axis + 2, 1);
    along.front() = count;
    grid += reshape(linspace(c.scope, -end, end, count), along) *
            reshape(select(theta, 2, axis), ofEachImage);
  }
  return grid;
}

constexpr Op kOps[] = {
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", resized<Interpolation::nearest>},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
     resized<Interpolation::nearestExact>},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", resized<Interpolation::linear>},
    {"_upsample_bilinear2d_aa", resized<Interpolation::linear, true>},
    {"upsample_bicubic2d", resized<Interpolation::cubic>},
    {"_upsample_bicubic2d_aa", resized<Interpolation::cubic, true>},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", sampled},
    {"im2col", patches},
    {"col2im", foldedPatches},
    {"affine_grid_generator", affineGrid},
};

} // namespace

std::span<const Op> resamplingOps() { return kOps; }

} // namespace ingot::importer
