#include "models/family/family.h"

#include <ingot/models/unet.h>

#include <numbers>

namespace ingot::models {
namespace {

/// The time embedding's highest frequency, in radians, and that divided by its lowest.
constexpr double kFastestTurn = 1000;
constexpr double kSlowdown = 10000;

/// [batch] -> [batch, 4 width]
Tensor embedTimes(const Scope& scope, const Tensor& times, int64_t width) {
  const Tensor slowness = cast(scope.iota(width), f32) / width;
  const Tensor angles =
      reshape(times, {-1, 1}) * (kFastestTurn * exp(slowness * -std::log(kSlowdown)));
  const Tensor hidden = nn::linear(scope / "in", concat({sin(angles), cos(angles)}, 1), 4 * width);
  return silu(nn::linear(scope / "out", silu(hidden), 4 * width));
}

struct Blocks {
  Tensor activate(const Scope& norm, const Tensor& x) const {
    return silu(nn::groupNorm(norm, x, config.groups));
  }

  Tensor residual(const Scope& scope, const Tensor& x, int64_t width) const {
    Tensor y = nn::conv(scope / "conv1", activate(scope / "norm1", x), width, {.padding = 1});
    y += reshape(nn::linear(scope / "time", time, width), {-1, 1, 1, width});
    y = nn::dropout(scope / "dropout", activate(scope / "norm2", y), config.dropout);
    y = nn::conv(scope / "conv2", y, width, {.padding = 1});
    return y + (x.size(-1) == width ? x : nn::conv(scope / "skip", x, width, {.kernel = 1}));
  }

  Tensor attend(const Scope& scope, const Tensor& x) const {
    const Tensor pixels =
        reshape(nn::groupNorm(scope / "norm", x, config.groups), {x.size(0), -1, x.size(-1)});
    return x + reshape(nn::selfAttention(scope, pixels, {.heads = config.heads}), x.shape());
  }

  UNetConfig config;
  Tensor time;
};

Task taskOf(Inputs& in, const UNetConfig& config) {
  const Tensor images = in.images(config);
  const Tensor times = uniform(in.root() / "times", {config.batch});
  const Tensor noise = normal(in.root() / "noise", images.shape());
  const Tensor angles = reshape(times, {-1, 1, 1, 1}) * (std::numbers::pi / 2);
  const Tensor guess =
      uNet(in.root(), cos(angles) * images + sin(angles) * noise, times, config, kOwnLines);
  return {guess, mse(guess, noise, {.weights = in.sampleWeights(config.batch)})};
}

} // namespace

Tensor uNet(const Scope& scope, const Tensor& noisy, const Tensor& times, const UNetConfig& config,
            Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkHalvings("image", config.image, config.stages - 1);
  checkMultiple("width", config.width, config.groups);
  checkHeads(config.width, config.heads);
  needInput(site, "uNet's images", noisy, f32,
            {kAnySize, config.image, config.image, config.channels});
  needInput(site, "uNet's times", times, f32, {noisy.size(0)});

  const Blocks blocks = {config, embedTimes(scope / "time", times, config.width)};
  Tensor x = nn::conv(scope / "stem", noisy, config.width, {.padding = 1});
  std::vector<Tensor> skips;
  for (int64_t i = 0; i < config.stages * config.layers; ++i) {
    if (i > 0 && i % config.layers == 0)
      x = nn::conv(scope / "shrink" / (i / config.layers), x, 2 * x.size(-1),
                   {.stride = 2, .padding = 1});
    x = blocks.residual(scope / "down" / i, x, x.size(-1));
    skips.push_back(x);
  }
  x = blocks.residual(scope / "middle", blocks.attend(scope / "middle" / "attn", x), x.size(-1));
  for (int64_t i = std::ssize(skips) - 1; i >= 0; --i) {
    x = blocks.residual(scope / "up" / i, concat({x, skips[i]}, -1), x.size(-1));
    if (i > 0 && i % config.layers == 0)
      x = nn::conv(scope / "grow" / (i / config.layers), upsample(x, 2), x.size(-1) / 2,
                   {.padding = 1});
  }
  return nn::conv(scope / "head", blocks.activate(scope / "norm", x), config.channels,
                  {.padding = 1});
}

Family uNetFamily() { return define({"unet"}, taskOf, {{"unet-tiny", {}}}); }

} // namespace ingot::models
