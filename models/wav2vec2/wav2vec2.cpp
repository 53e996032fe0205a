#include "models/family/encoder_layer.h"
#include "models/family/family.h"

#include <ingot/models/wav2vec2.h>

#include <array>

namespace ingot::models {
namespace {

constexpr std::array<int64_t, 7> kKernels = {10, 3, 3, 3, 3, 2, 2};
constexpr std::array<int64_t, 7> kStrides = {5, 2, 2, 2, 2, 2, 2};
/// The convolutions' total stride and receptive field, in samples.
constexpr int64_t kHop = 320;
constexpr int64_t kReceptiveField = 400;

/// [batch, samples] -> [batch, frames, features]
Tensor extractFeatures(const Scope& scope, const Tensor& sound, int64_t features) {
  Tensor x = reshape(sound, {sound.size(0), -1, 1});
  for (size_t i = 0; i < kKernels.size(); ++i) {
    const double initStd = std::sqrt(2 / static_cast<double>(kKernels[i] * x.size(-1)));
    x = nn::conv(scope / i, x, features,
                 {.kernel = kKernels[i], .stride = kStrides[i], .bias = false, .initStd = initStd});
    x = geluErf(i == 0 ? nn::groupNorm(scope / i / "norm", x, features) : x);
  }
  return x;
}

/// A wide convolution with weight normalisation: each tap has a learned norm.
Tensor positionsOf(const Scope& scope, const Tensor& x, int64_t kernel, int64_t groups) {
  const int64_t width = x.size(-1);
  const double norm = std::sqrt(4 * static_cast<double>(width) / static_cast<double>(groups) /
                                static_cast<double>(kernel));
  const Tensor direction =
      scope.parameter("weight", {kernel, width / groups, width}, init::normal(kEncoderInitStd));
  const Tensor gain = reshape(scope.parameter("gain", {kernel}, init::constant(norm)), {-1, 1, 1});
  const Tensor weight = direction * (gain * rsqrt(sum(square(direction), keep({1, 2}))));
  const Tensor y = convolution(x, weight, scope.parameter("bias", {width}, init::zeros()),
                               {.padding = kernel / 2, .groups = groups});
  // An even kernel makes one frame too many.
  return geluErf(slice(y, 1, 0, x.size(1)));
}

Task taskOf(Inputs& in, const Wav2Vec2Config& config) {
  const Tensor sound = in.reals("sound", {config.batch, (config.seq - 1) * kHop + kReceptiveField});
  return classify(in, wav2Vec2(in.root(), sound, config, kOwnLines));
}

} // namespace

Tensor wav2Vec2(const Scope& scope, const Tensor& sound, const Wav2Vec2Config& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkHeads(config.width, config.heads);
  checkMultiple("width", config.width, config.positionGroups);
  needInput(site, "wav2Vec2's sound", sound, f32, {kAnySize, kAnySize});
  if (sound.size(1) < kReceptiveField)
    site.fail(
        fmt::format("wav2Vec2 needs {} samples or more, not {}", kReceptiveField, sound.size(1)));

  Tensor x = extractFeatures(scope / "features", sound, config.features);
  x = nn::linear(scope / "projection", nn::layerNorm(scope / "projection" / "norm", x),
                 config.width);
  x += positionsOf(scope / "positions", x, config.positionKernel, config.positionGroups);
  x = nn::dropout(scope / "dropout", nn::layerNorm(scope / "norm", x), config.dropout);
  const EncoderLayer layer = {
      .heads = config.heads, .dropout = config.dropout, .attentionDropout = config.dropout};
  for (int64_t i = 0; i < config.layers; ++i) {
    // The program is static, so a dropped layer still runs; nothing of it reaches the loss.
    const Scope own = scope / "block" / i;
    const Tensor dropped = own.training() & (uniform(own / "drop", {}) < config.layerDrop);
    x = where(dropped, x, layer(own, x));
  }
  return nn::linear(scope / "head", x, config.classes, {.initStd = kEncoderInitStd});
}

Family wav2Vec2Family() {
  return define({"wav2vec2"}, taskOf,
                {{"wav2vec2-tiny", {}},
                 {"wav2vec2-base",
                  {.layers = 12,
                   .heads = 12,
                   .width = 768,
                   .features = 512,
                   .positionKernel = 128,
                   .positionGroups = 16,
                   .seq = 249,
                   .batch = 2,
                   .dropout = 0.1}}});
}

} // namespace ingot::models
