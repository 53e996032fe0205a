#include "models/family/encoder_layer.h"
#include "models/family/family.h"

#include <ingot/models/vit.h>

namespace ingot::models {
namespace {

constexpr double kEpsilon = 1e-6;

/// [batch, image, image, channels] -> [batch, patches, a patch's values]
Tensor cutPatches(const Tensor& images, int64_t patch) {
  const int64_t batch = images.size(0);
  const int64_t side = images.size(1) / patch;
  const Tensor grid = reshape(images, {batch, side, patch, side, -1});
  return reshape(transpose(grid, 2, 3), {batch, side * side, -1});
}

Task taskOf(Inputs& in, const VitConfig& config) {
  return classify(in, vit(in.root(), in.images(config), config, kOwnLines));
}

} // namespace

Tensor vit(const Scope& scope, const Tensor& images, const VitConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkHeads(config.width, config.heads);
  checkMultiple("image", config.image, config.patch);
  needInput(site, "vit's images", images, f32,
            {kAnySize, config.image, config.image, config.channels});
  const int64_t batch = images.size(0);

  const Tensor token = scope.parameter("class_token", {config.width}, init::zeros());
  Tensor x = concat({broadcast(token, {batch, 1, config.width}),
                     nn::linear(scope / "patches", cutPatches(images, config.patch), config.width)},
                    1);
  x += scope.parameter("positions", {x.size(1), config.width}, init::normal(kEncoderInitStd));
  x = nn::dropout(scope / "dropout", x, config.dropout);
  const EncoderLayer layer = {
      .heads = config.heads, .epsilon = kEpsilon, .dropout = config.dropout, .normFirst = true};
  for (int64_t i = 0; i < config.layers; ++i)
    x = layer(scope / "block" / i, x);
  x = nn::layerNorm(scope / "norm", reshape(slice(x, 1, 0, 1), {batch, -1}), {kEpsilon});
  return nn::linear(scope / "head", x, config.classes, {.initStd = kEncoderInitStd});
}

Family vitFamily() {
  return define(
      {"vit"}, taskOf,
      {{"vit-tiny", {}},
       {"vit-b16",
        {.layers = 12, .heads = 12, .width = 768, .image = 224, .patch = 16, .classes = 1000}}});
}

} // namespace ingot::models
