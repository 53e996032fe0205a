// The functions of <ingot/functional.h>.

#include "bench/suite/case.h"

#include <ingot/functional.h>

namespace ingot::suite {
namespace {

Tensor matrix(Case& c, float low = -2, float high = 2) {
  return c.tensor("x", {c.size(16, 1024), c.size(64, 1024)}, low, high);
}

Tensor narrow(Case& c) { return c.tensor("x", {c.size(256, 32768), c.oneOf({3, 4, 8, 10, 16})}); }

Tensor image(Case& c) {
  const int64_t side = c.size(12, 48);
  return c.image("x", {c.size(2, 8), side, side, c.size(8, 64)});
}

Tensor volume(Case& c) {
  const int64_t side = c.size(4, 16);
  return c.image("x", {2, side, side, side, c.size(8, 32)});
}

Tensor scattered(Case& c, ScatterReduction reduction) {
  const Tensor x = matrix(c);
  const Tensor at = c.indices("at", x.shape(), x.size(1));
  return scatter(x, 1, at, c.tensor("y", x.shape(), -1, 3), {reduction});
}

Tensor resized(Case& c, Interpolation mode) {
  const Tensor x = image(c);
  return interpolate(x, c.setting("size", x.size(1) * 3 / 2 + 1), {.mode = mode});
}

const Cases kCases = {
    {"sort", [](Case& c) { return sort(matrix(c)).values; }},
    {"sort_long", [](Case& c) { return sort(c.tensor("x", {c.size(2048, 1 << 19)})).values; }},
    {"sort_narrow", [](Case& c) { return sort(narrow(c)).values; }},
    {"sort_columns", [](Case& c) { return sort(matrix(c), {.axis = 0}).values; }},
    {"top_2_of_few", [](Case& c) { return topK(narrow(c), 2).values; }},
    {"top_half",
     [](Case& c) {
       const Tensor x = matrix(c);
       return topK(x, x.size(1) / 2).values;
     }},
    {"top_5_of_long",
     [](Case& c) { return topK(c.tensor("x", {c.size(2048, 1 << 19)}), 5).values; }},
    {"argmax",
     [](Case& c) {
       c.isForwardOnly = true;
       return cast(argmax(matrix(c), 1), f32);
     }},
    {"max_along", [](Case& c) { return maxAlong(matrix(c), 1).values; }},
    {"cumsum_columns", [](Case& c) { return cumsum(matrix(c), 0); }},
    {"cumprod", [](Case& c) { return cumprod(matrix(c, 0.9F, 1.1F)); }},
    {"cummax", [](Case& c) { return cummax(matrix(c)).values; }},
    {"log_cumsum_exp", [](Case& c) { return logCumSumExp(matrix(c)); }},
    {"prod", [](Case& c) { return prod(matrix(c, 0.9F, 1.1F), 1); }},
    {"variance", [](Case& c) { return variance(matrix(c), 1); }},
    {"gather",
     [](Case& c) {
       const Tensor x = matrix(c);
       return gather(x, 1, c.indices("at", x.shape(), x.size(1)));
     }},
    {"gather_columns",
     [](Case& c) {
       const Tensor x = matrix(c);
       return gather(x, 0, c.indices("at", x.shape(), x.size(0)));
     }},
    {"scatter_sum", [](Case& c) { return scattered(c, ScatterReduction::sum); }},
    {"scatter_max", [](Case& c) { return scattered(c, ScatterReduction::max); }},
    {"flip", [](Case& c) { return flip(matrix(c), 1); }},
    {"roll", [](Case& c) { return roll(matrix(c), 5, 1); }},
    {"tril", [](Case& c) { return tril(matrix(c)); }},
    {"repeat", [](Case& c) { return repeat(matrix(c), {2, 2}); }},
    {"pad_reflect",
     [](Case& c) {
       return pad(pad(image(c), 1, 2, 2, PadMode::reflect), 2, 2, 2, PadMode::reflect);
     }},
    {"log1p", [](Case& c) { return log1p(matrix(c, 0)); }},
    {"expm1", [](Case& c) { return expm1(matrix(c)); }},
    {"tan", [](Case& c) { return tan(matrix(c, -1, 1)); }},
    {"asinh", [](Case& c) { return asinh(matrix(c)); }},
    {"atan2",
     [](Case& c) {
       const Tensor x = matrix(c);
       return atan2(x, c.tensor("y", x.shape()));
     }},
    {"pow_of_tensors",
     [](Case& c) {
       const Tensor x = matrix(c, 1);
       return pow(x, c.tensor("y", x.shape()));
     }},
    {"remainder",
     [](Case& c) {
       const Tensor x = matrix(c);
       return remainder(x, c.tensor("y", x.shape(), 0.1F, 1));
     }},
    {"elu", [](Case& c) { return elu(matrix(c)); }},
    {"mish", [](Case& c) { return mish(matrix(c)); }},
    {"bce_with_logits",
     [](Case& c) {
       const Tensor x = matrix(c);
       return binaryCrossEntropyWithLogits(x, c.data("y", x.shape(), 0, 1));
     }},
    {"kl_divergence",
     [](Case& c) {
       const Tensor x = matrix(c);
       return klDivergence(x, c.data("y", x.shape(), 0.1F, 1));
     }},
    {"categorical",
     [](Case& c) {
       c.isForwardOnly = c.isRandom = true;
       return cast(
           categorical(c.scope() / "draw", c.tensor("x", {c.size(128, 1024), c.size(64, 1024)})),
           f32);
     }},
    {"einsum",
     [](Case& c) {
       const Tensor q = c.tensor("q", {c.size(2, 8), c.size(16, 256), 4, c.size(16, 64)});
       return einsum("bqhd,bkhd->bhqk", {q, c.tensor("k", q.shape())});
     }},
    {"resize_bilinear", [](Case& c) { return resized(c, Interpolation::linear); }},
    {"resize_bicubic", [](Case& c) { return resized(c, Interpolation::cubic); }},
    {"adaptive_average_pool", [](Case& c) { return adaptiveAveragePool(image(c), 7); }},
    {"adaptive_max_pool", [](Case& c) { return adaptiveMaxPool(image(c), 7); }},
    {"max_pool_3d", [](Case& c) { return maxPool(volume(c)); }},
    {"conv_3d",
     [](Case& c) {
       const Tensor x = volume(c);
       return nn::conv(c.scope(), x, x.size(-1), {.padding = c.setting("padding", 1)});
     }},
};

} // namespace
} // namespace ingot::suite
