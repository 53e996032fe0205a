// Convolution, pooling, upsampling and the norms of channels.

#include "bench/suite/case.h"

namespace ingot::suite {
namespace {

Tensor images(Case& c, int64_t channels) {
  const int64_t side = c.size(8, 40);
  return c.image("x", {c.size(1, 4), side, side, channels});
}

Tensor images(Case& c) { return images(c, c.size(8, 64)); }

/// Keeps the image's size at a stride of 1. No `outputs` stand for as many as the inputs.
Tensor convolve(Case& c, const Tensor& x, int64_t kernel, int64_t stride = 1, int64_t groups = 1,
                int64_t outputs = 0) {
  return nn::conv(c.scope(), x, outputs > 0 ? outputs : x.size(-1),
                  {.kernel = kernel,
                   .stride = c.setting("stride", stride),
                   .padding = c.setting("padding", kernel / 2),
                   .groups = c.setting("groups", groups)});
}

Tensor grouped(Case& c, int64_t kernel, int64_t groups, int64_t channelsInGroup) {
  return convolve(c, images(c, groups * channelsInGroup), kernel, 1, groups);
}

const Cases kCases = {
    {"conv_1x1", [](Case& c) { return convolve(c, images(c), 1); }},
    {"conv_3x3", [](Case& c) { return convolve(c, images(c), 3); }},
    {"conv_strided", [](Case& c) { return convolve(c, images(c), 3, 2); }},
    {"conv_3_inputs",
     [](Case& c) {
       const int64_t side = c.size(16, 96);
       return convolve(c, c.image("x", {2, side, side, 3}), 7, 2, 1, 32);
     }},
    {"conv_3_outputs", [](Case& c) { return convolve(c, images(c), 3, 1, 1, 3); }},
    {"conv_groups_of_4", [](Case& c) { return grouped(c, 3, c.size(4, 32), 4); }},
    {"conv_groups_of_8", [](Case& c) { return grouped(c, 3, c.size(2, 16), 8); }},
    {"conv_depthwise_3x3", [](Case& c) { return grouped(c, 3, c.size(8, 128), 1); }},
    {"conv_depthwise_7x7", [](Case& c) { return grouped(c, 7, c.size(8, 96), 1); }},
    {"conv_1d",
     [](Case& c) {
       return convolve(c, c.image("x", {c.size(1, 8), c.size(32, 512), c.size(8, 64)}), 5);
     }},
    {"transposed_conv",
     [](Case& c) {
       return nn::transposedConv(c.scope(), images(c), 16,
                                 {.kernel = 4, .stride = 2, .padding = 1});
     }},
    {"max_pool",
     [](Case& c) { return maxPool(images(c), {.kernel = 3, .stride = 2, .padding = 1}); }},
    {"average_pool", [](Case& c) { return averagePool(images(c)); }},
    {"global_average_pool", [](Case& c) { return globalAveragePool(images(c)); }},
    {"upsample_nearest", [](Case& c) { return upsample(images(c), 2); }},
    {"upsample_linear", [](Case& c) { return upsample(images(c), 2, Interpolation::linear); }},
    {"batch_norm", [](Case& c) { return nn::batchNorm(c.scope(), images(c)); }},
    {"group_norm",
     [](Case& c) { return nn::groupNorm(c.scope(), images(c, 4 * c.size(2, 16)), 4); }},
    {"conv_1_input",
     [](Case& c) {
       return convolve(c, c.image("x", {c.size(2, 32), 28, 28, 1}), 5, 1, 1, c.oneOf({6, 16, 32}));
     }},
    {"conv_patches",
     [](Case& c) {
       const int64_t side = 16 * c.size(2, 12);
       return convolve(c, c.image("x", {2, side, side, 3}), 17, 16, 1, c.size(16, 192));
     }},
    {"conv_groups_of_2", [](Case& c) { return grouped(c, 3, c.size(4, 32), 2); }},
    {"conv_groups_of_16", [](Case& c) { return grouped(c, 3, c.size(2, 6), 16); }},
    {"conv_depthwise_strided",
     [](Case& c) {
       const Tensor x = images(c, c.size(8, 128));
       return convolve(c, x, 3, 2, x.size(3));
     }},
    {"conv_depthwise_1d",
     [](Case& c) {
       const Tensor x = c.image("x", {c.size(1, 4), c.size(32, 512), c.size(16, 256)});
       return convolve(c, x, 5, 1, x.size(2));
     }},
    {"conv_small_images",
     [](Case& c) { return convolve(c, c.image("x", {c.size(2, 16), 4, 4, c.size(16, 128)}), 3); }},
    {"max_pool_narrow",
     [](Case& c) { return maxPool(c.image("x", {c.size(2, 64), 28, 28, c.oneOf({1, 3, 6})})); }},
    {"batch_norm_narrow",
     [](Case& c) {
       return nn::batchNorm(c.scope(), c.image("x", {c.size(2, 64), 28, 28, c.oneOf({1, 3, 6})}));
     }},
};

} // namespace
} // namespace ingot::suite
