#include "models/family/family.h"

#include <ingot/models/vae.h>

namespace ingot::models {
namespace {

void check(const VaeConfig& config) {
  checkConfig(config);
  checkHalvings("image", config.image, config.stages);
}

/// Halves an image's sides, or transposed, doubles them.
nn::ConvOptions rescaling() { return {.kernel = 4, .stride = 2, .padding = 1}; }

Task taskOf(Inputs& in, const VaeConfig& config) {
  const Tensor images = in.images(config);
  const auto [reconstruction, divergence] = vae(in.root(), images, config, kOwnLines);
  const Tensor losses = sum(square(reconstruction - images), {1, 2, 3}) + config.beta * divergence;
  const int64_t values = elementCount(images.shape()) / config.batch;
  return {reconstruction, weightedMean(losses / values, in.sampleWeights(config.batch))};
}

} // namespace

VaeResult vae(const Scope& scope, const Tensor& images, const VaeConfig& config, Here here) {
  const CallSite site(scope, here);
  check(config);
  needInput(site, "vae's images", images, f32,
            {kAnySize, config.image, config.image, config.channels});

  Tensor x = images;
  for (int64_t i = 0; i < config.stages; ++i)
    x = silu(
        nn::conv(scope / "encoder" / i, x, i == 0 ? config.width : 2 * x.size(-1), rescaling()));
  x = reshape(x, {x.size(0), -1});
  const Tensor centre = nn::linear(scope / "mean", x, config.latent);
  const Tensor logVariance = nn::linear(scope / "log_variance", x, config.latent);
  const Tensor noise = exp(0.5 * logVariance) * normal(scope / "noise", centre.shape());
  return {vaeDecoder(scope, where(scope.training(), centre + noise, centre), config),
          0.5 * sum(square(centre) + exp(logVariance) - logVariance - 1, -1)};
}

Tensor vaeDecoder(const Scope& scope, const Tensor& codes, const VaeConfig& config, Here here) {
  const CallSite site(scope, here);
  check(config);
  needInput(site, "vae's codes", codes, f32, {kAnySize, config.latent});

  const int64_t side = config.image >> config.stages;
  const int64_t width = config.width << (config.stages - 1);
  Tensor x = nn::linear(scope / "seed", codes, side * side * width);
  x = reshape(x, {-1, side, side, width});
  for (int64_t i = 0; i < config.stages; ++i) {
    const int64_t outputs = i + 1 < config.stages ? x.size(-1) / 2 : config.channels;
    x = nn::transposedConv(scope / "decoder" / i, silu(x), outputs, rescaling());
  }
  return x;
}

Family vaeFamily() { return define({"vae"}, taskOf, {{"vae-tiny", {}}}); }

} // namespace ingot::models
