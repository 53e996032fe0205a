// Convolution, pooling, upsampling and the norms that go with them.
//
// Channels come last: x is [batch, height, width, channels], or has one or three spatial axes in
// place of those two. Sizes and options mean what they do in PyTorch.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace ingot {

/// A number for each spatial axis: `3` for all of them, or `{3, 1}` for height and width.
struct Spatial {
  Spatial(int64_t all) : list{all} {}
  Spatial(int64_t height, int64_t width) : list{height, width} {}
  Spatial(int64_t depth, int64_t height, int64_t width) : list{depth, height, width} {}

  std::vector<int64_t> list;
};

struct ConvolutionOptions {
  Spatial stride = 1;
  /// Zeros at both ends of each axis. For uneven padding, `pad` the input.
  Spatial padding = 0;
  Spatial dilation = 1;
  /// Divides the input and the output channels. As many groups as inputs make it depthwise.
  int64_t groups = 1;
  /// For a transposed convolution only: lengthens the result. Less than the stride or the dilation.
  Spatial outputPadding = 0;
};

/// `weight` is [kernel..., inputs / groups, outputs], and `bias` [outputs] is added before the
/// result is rounded. An axis becomes (size + 2 padding - dilation (kernel - 1) - 1) / stride + 1.
Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                   const ConvolutionOptions& options = {}, Here here = Here::current());

/// The adjoint of `convolution`, with that convolution's `weight`: [kernel..., outputs / groups,
/// inputs]. An axis becomes (size - 1) stride - 2 padding + dilation (kernel - 1) + outputPadding
/// + 1.
Tensor transposedConvolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                             const ConvolutionOptions& options = {}, Here here = Here::current());

struct PoolOptions {
  Spatial kernel = 2;
  /// Default: `kernel`.
  std::optional<Spatial> stride = {};
  /// At most half of `kernel`.
  Spatial padding = 0;
  /// Whether an average counts the padding's zeros.
  bool countsPadding = true;
  /// Adds a last window that overhangs the padding, if that covers elements which would be left
  /// out.
  bool ceilMode = false;
  /// For a maximum only.
  Spatial dilation = 1;
};

/// Of equal elements the first takes the whole gradient. A NaN wins.
Tensor maxPool(const Tensor& x, const PoolOptions& options = {}, Here here = Here::current());
Tensor averagePool(const Tensor& x, const PoolOptions& options = {}, Here here = Here::current());

/// Over all spatial axes: [batch, ..., channels] -> [batch, channels].
Tensor globalMaxPool(const Tensor& x, Here here = Here::current());
Tensor globalAveragePool(const Tensor& x, Here here = Here::current());

enum class Interpolation : uint8_t {
  nearest,
  /// Bilinear in two dimensions. Pixels are squares, as with PyTorch's `align_corners=False`.
  linear,
  /// The element under each new one's centre, which at a whole factor is `nearest`.
  nearestExact,
  /// For `interpolate` alone.
  cubic,
};

/// Makes each spatial axis `factor` times as long.
Tensor upsample(const Tensor& x, const Spatial& factor,
                Interpolation interpolation = Interpolation::nearest, Here here = Here::current());

namespace nn {

/// The fields from `stride` to `groups`, and `outputPadding`, are those of ConvolutionOptions.
struct ConvOptions {
  Spatial kernel = 3;
  Spatial stride = 1;
  Spatial padding = 0;
  Spatial dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  /// Default: 1 / sqrt(the number of terms in one output).
  std::optional<double> initStd = {};
  Spatial outputPadding = 0;
};

/// Parameters: `weight` [kernel..., inputs / groups, outputs] and `bias` [outputs].
Tensor conv(const Scope& scope, const Tensor& x, int64_t outputs, const ConvOptions& options = {},
            Here here = Here::current());
/// Parameters: `weight` [kernel..., outputs / groups, inputs] and `bias` [outputs].
Tensor transposedConv(const Scope& scope, const Tensor& x, int64_t outputs,
                      const ConvOptions& options = {}, Here here = Here::current());

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// How far one step moves the running statistics towards its own.
  double momentum = 0.1;
  /// Training too uses the running statistics, and leaves them as they are.
  bool frozenStatistics = false;
};

/// Normalises each channel of x [..., channels] over all other axes, then applies `gain` and
/// `bias`. Training uses the micro-batch's statistics. Evaluation and prediction use the states
/// `running_mean` and `running_variance`, which every step whose loss depends on this layer moves
/// towards the average of its micro-batches' statistics, unless it is skipped.
Tensor batchNorm(const Scope& scope, const Tensor& x, const BatchNormOptions& options = {},
                 Here here = Here::current());

struct NormalizedBatch {
  Tensor output;
  /// [channels]. The variance is over the count of values, not one less.
  Tensor mean;
  Tensor variance;
};

/// What `batchNorm` does in training, with the caller's `gain` and `bias` [channels].
NormalizedBatch normalizeBatch(const Tensor& x, const Tensor& gain, const Tensor& bias,
                               double epsilon = 1e-5, Here here = Here::current());

struct GroupNormOptions {
  double epsilon = 1e-5;
};

/// Normalises each sample of x [batch, ..., channels] over all positions and each of `groups` runs
/// of channels. Parameters: `gain` and `bias` [channels].
Tensor groupNorm(const Scope& scope, const Tensor& x, int64_t groups,
                 const GroupNormOptions& options = {}, Here here = Here::current());
/// The same with the caller's `gain` and `bias`.
Tensor groupNorm(const Tensor& x, int64_t groups, const Tensor& gain, const Tensor& bias,
                 double epsilon = 1e-5, Here here = Here::current());

} // namespace nn
} // namespace ingot
