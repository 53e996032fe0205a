// Convolution and pooling.
#include "importer/ops/images.h"
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/functional/resampling.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>

#include <algorithm>

namespace ingot::importer {

namespace {

Results convolved(const Call& c, bool isTransposed) {
  const Value& weight = c.value("weight");
  const int axes = weight.rank() - 2;
  Tensor x = channelsLast(c.self(), axes);
  ConvolutionOptions options{.stride = spatialOf(c.integers("stride", {1}), axes),
                             .dilation = spatialOf(c.integers("dilation", {1}), axes),
                             .groups = c.integer("groups", 1)};
  const Spatial extra = spatialOf(c.integers("output_padding", {0}), axes);
  if (!c.isText("padding")) {
    options.padding = spatialOf(c.integers("padding", {0}), axes);
  } else if (c.text("padding") == "same") {
    // An odd zero goes at the end.
    options.padding = spatialOf({0}, axes);
    for (int axis = 0; axis < axes; ++axis) {
      const int64_t zeros = options.dilation.list[axis] * (weight.size(axis + 2) - 1);
      options.padding.list[axis] = zeros / 2;
      x = zeros % 2 == 0 ? x : pad(x, axis + 1, 0, 1);
    }
  }
  // Either way, [a, b, kernel...] is our [kernel..., b, a].
  const Tensor filter = weight.moved(1, -1).moved(0, -1).whole();
  if (!isTransposed)
    return channelsFirst(c, convolution(x, filter, c.tensor("bias"), options));
  options.outputPadding = extra;
  return channelsFirst(c, transposedConvolution(x, filter, c.tensor("bias"), options));
}

PoolOptions poolOf(const Call& c, int axes) {
  const std::vector<int64_t> kernel = c.integers("kernel_size");
  return {.kernel = spatialOf(kernel, axes),
          .stride = spatialOf(c.integers("stride", kernel), axes),
          .padding = spatialOf(c.integers("padding", {0}), axes),
          .countsPadding = c.flag("count_include_pad", true),
          .ceilMode = c.flag("ceil_mode"),
          .dilation = spatialOf(c.integers("dilation", {1}), axes)};
}

template <int Axes> Results maxPooled(const Call& c) {
  return selectedAsFloats(c, [&](const Value& images) -> Results {
    const Tensor x = channelsLast(images, Axes);
    const Value pooled = channelsFirst(c, maxPool(x, poolOf(c, Axes)));
    if (c.results.size() == 1)
      return pooled;
    return {pooled, channelsFirst(c, maxPoolWithIndices(x, poolOf(c, Axes)).indices, 1)};
  });
}

template <int Axes> Results averagePooled(const Call& c) {
  Tensor x = channelsLast(c.self(), Axes);
  const PoolOptions pool = poolOf(c, Axes);
  if (!c.has("divisor_override"))
    return channelsFirst(c, averagePool(x, pool));
  // With zeros wherever a window reaches, each has the same divisor.
  for (int axis = 0; axis < Axes; ++axis) {
    const int64_t before = pool.padding.list[axis];
    const int64_t reach =
        ((resultSize(c, Axes).list[axis] - 1) * pool.stride->list[axis]) + pool.kernel.list[axis];
    x = pad(x, axis + 1, before, std::max<int64_t>(reach - before - x.size(axis + 1), 0));
  }
  const double factor = elementCount(pool.kernel.list) / c.number("divisor_override");
  return channelsFirst(c, averagePool(x, {.kernel = pool.kernel, .stride = pool.stride}) * factor);
}

template <int Axes> Results adaptivelyAveraged(const Call& c) {
  const Tensor x = channelsLast(c.self(), Axes);
  const Spatial size = resultSize(c, Axes);
  if (elementCount(size.list) == 1)
    return Value(globalAveragePool(x)).reshaped(c.shape());
  return channelsFirst(c, adaptiveAveragePool(x, size));
}

template <int Axes> Results adaptiveMaximum(const Call& c) {
  const Tensor x = channelsLast(c.self(), Axes);
  const Spatial size = resultSize(c, Axes);
  return {channelsFirst(c, adaptiveMaxPool(x, size)),
          channelsFirst(c, adaptiveMaxPoolWithIndices(x, size).indices, 1)};
}

constexpr Op kOps[] = {
    {"convolution conv1d conv2d conv3d",
     [](const Call& c) { return convolved(c, c.flag("transposed")); }},
    {"conv_transpose1d conv_transpose2d conv_transpose3d",
     [](const Call& c) { return convolved(c, true); }},
    {"max_pool1d max_pool1d_with_indices", maxPooled<1>},
    {"max_pool2d max_pool2d_with_indices", maxPooled<2>},
    {"max_pool3d max_pool3d_with_indices", maxPooled<3>},
    {"avg_pool1d", averagePooled<1>},
    {"avg_pool2d", averagePooled<2>},
    {"avg_pool3d", averagePooled<3>},
    {"adaptive_avg_pool1d", adaptivelyAveraged<1>},
    {"adaptive_avg_pool2d _adaptive_avg_pool2d", adaptivelyAveraged<2>},
    {"adaptive_avg_pool3d _adaptive_avg_pool3d", adaptivelyAveraged<3>},
    {"adaptive_max_pool1d", adaptiveMaximum<1>},
    {"adaptive_max_pool2d", adaptiveMaximum<2>},
    {"adaptive_max_pool3d", adaptiveMaximum<3>},
};

} // namespace

std::span<const Op> convolutionOps() { return kOps; }

} // namespace ingot::importer
