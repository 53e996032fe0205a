#include "models/family/family.h"

#include <ingot/models/resnet.h>

namespace ingot::models {
namespace {

Tensor convNorm(const Scope& scope, const Tensor& x, int64_t outputs, int64_t kernel,
                int64_t stride) {
  const double fanOut = static_cast<double>(outputs) * static_cast<double>(kernel * kernel);
  const nn::ConvOptions options = {.kernel = kernel,
                                   .stride = stride,
                                   .padding = kernel / 2,
                                   .bias = false,
                                   .initStd = std::sqrt(2 / fanOut)};
  return nn::batchNorm(scope / "norm", nn::conv(scope / "conv", x, outputs, options));
}

/// A stride of 2 also doubles the channels.
Tensor block(const Scope& scope, const Tensor& x, int64_t stride) {
  const int64_t width = stride * x.size(-1);
  const Tensor hidden = relu(convNorm(scope / "first", x, width, 3, stride));
  const Tensor skip = stride == 1 ? x : convNorm(scope / "skip", x, width, 1, stride);
  return relu(skip + convNorm(scope / "second", hidden, width, 3, 1));
}

Task taskOf(Inputs& in, const ResNetConfig& config) {
  return classify(in, resNet(in.root(), in.images(config), config, kOwnLines));
}

} // namespace

Tensor resNet(const Scope& scope, const Tensor& images, const ResNetConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  needInput(site, "resNet's images", images, f32, {kAnySize, kAnySize, kAnySize, config.channels});

  Tensor x = relu(convNorm(scope / "stem", images, config.width, 7, 2));
  x = maxPool(x, {.kernel = 3, .stride = 2, .padding = 1});
  for (int64_t stage = 0; stage < config.stages; ++stage) {
    for (int64_t i = 0; i < config.layers; ++i)
      x = block(scope / "block" / (stage * config.layers + i), x, stage > 0 && i == 0 ? 2 : 1);
  }
  return nn::linear(scope / "head", globalAveragePool(x), config.classes);
}

Family resNetFamily() {
  return define(
      {"resnet"}, taskOf,
      {{"resnet-tiny", {}},
       {"resnet18", {.stages = 4, .layers = 2, .width = 64, .image = 224, .classes = 1000}}});
}

} // namespace ingot::models
