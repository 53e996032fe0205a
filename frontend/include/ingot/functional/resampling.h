// Resizing and sampling images, beyond vision.h. As there, x is f32 [batch, spatial..., channels]
// with one to three spatial axes.
#pragma once

#include <ingot/functional/order.h>
#include <ingot/vision.h>

namespace ingot {

struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;
  /// For linear and cubic: keeps the centres of the corner pixels in place, and not their edges.
  bool alignCorners = false;
  /// For linear and cubic: widens the filter where an axis shrinks, as Pillow does.
  bool antialias = false;
  /// PyTorch's `scale_factor` for each axis, which then places the samples. Default: the new size
  /// over the old.
  std::vector<double> scales = {};
};

/// Gives the spatial axes a new `size`.
Tensor interpolate(const Tensor& x, const Spatial& size, const InterpolateOptions& options = {},
                   Here here = Here::current());

/// Output i of `size` pools the positions from floor(i n / size) up to ceil((i + 1) n / size).
Tensor adaptiveAveragePool(const Tensor& x, const Spatial& size, Here here = Here::current());
Tensor adaptiveMaxPool(const Tensor& x, const Spatial& size, Here here = Here::current());

/// `maxPool`, with each winner's row-major position among the spatial axes.
Selection maxPoolWithIndices(const Tensor& x, const PoolOptions& options = {},
                             Here here = Here::current());
Selection adaptiveMaxPoolWithIndices(const Tensor& x, const Spatial& size,
                                     Here here = Here::current());

struct PatchOptions {
  Spatial kernel = 3;
  Spatial stride = 1;
  /// Zeros at both ends of each axis.
  Spatial padding = 0;
  Spatial dilation = 1;
};

/// The windows that a convolution reads: [batch, count..., kernel..., channels].
Tensor im2col(const Tensor& x, const PatchOptions& options = {}, Here here = Here::current());
/// Its adjoint, which adds such windows into an image of `size`.
Tensor col2im(const Tensor& windows, const Spatial& size, const PatchOptions& options = {},
              Here here = Here::current());

enum class GridPadding : uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  /// Nearest, linear or cubic.
  Interpolation mode = Interpolation::linear;
  /// What lies outside x.
  GridPadding padding = GridPadding::zeros;
  bool alignCorners = false;
};

/// Samples x at the points of `grid` [batch, any..., axes] -> [batch, any..., channels]. A point
/// has its innermost axis first, as (x, y), and x spans [-1, 1]. The grid has a gradient too.
Tensor gridSample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {},
                  Here here = Here::current());

} // namespace ingot
