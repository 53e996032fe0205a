#include "models/family/family.h"

#include <ingot/models/nfnet.h>

#include <numbers>

namespace ingot::models {
namespace {

/// Each block is expected to add the square of this to the variance of its input.
constexpr double kBranchScale = 0.2;
constexpr double kEpsilon = 1e-4;

/// A ReLU that keeps the variance of a Gaussian.
Tensor activate(const Tensor& x) { return relu(x) * std::sqrt(2 / (1 - std::numbers::inv_pi)); }

/// Each output's filter has a mean of 0 and a norm of `gain`, and so keeps the variance too.
Tensor standardConv(const Scope& scope, const Tensor& x, int64_t outputs, int64_t kernel,
                    int64_t stride = 1, int64_t groups = 1) {
  const Shape shape = {kernel, kernel, x.size(-1) / groups, outputs};
  const double initStd = 1 / std::sqrt(static_cast<double>(kernel * kernel * shape[2]));
  const Tensor weight = scope.parameter("weight", shape, init::normal(initStd));
  const Tensor centred = weight - mean(weight, {0, 1, 2});
  const Tensor scale = scope.parameter("gain", {outputs}, init::ones()) *
                       rsqrt(maximum(sum(square(centred), {0, 1, 2}), kEpsilon));
  return convolution(x, centred * scale, scope.parameter("bias", {outputs}, init::zeros()),
                     {.stride = stride, .padding = kernel / 2, .groups = groups});
}

/// A stride of 2 also doubles the channels, and brings the expected `variance` of x back to 1.
Tensor block(const Scope& scope, const Tensor& x, double variance, int64_t stride,
             int64_t groupWidth) {
  const int64_t width = stride * x.size(-1);
  const int64_t hidden = width / 2;
  const Tensor input = activate(x) * (1 / std::sqrt(variance));
  Tensor y = activate(standardConv(scope / "reduce", input, hidden, 1));
  y = activate(standardConv(scope / "mix", y, hidden, 3, stride, hidden / groupWidth));
  y = standardConv(scope / "expand", y, width, 1);

  const Tensor summary = relu(nn::linear(scope / "squeeze", globalAveragePool(y), hidden));
  const Tensor gates = 2 * sigmoid(nn::linear(scope / "excite", summary, width));
  y *= reshape(gates, {-1, 1, 1, width});
  y *= kBranchScale * scope.parameter("gain", {}, init::zeros());
  if (stride == 1)
    return x + y;
  const PoolOptions halve = {.kernel = 3, .stride = stride, .padding = 1, .countsPadding = false};
  return standardConv(scope / "skip", averagePool(input, halve), width, 1) + y;
}

Task taskOf(Inputs& in, const NfNetConfig& config) {
  return classify(in, nfNet(in.root(), in.images(config), config, kOwnLines));
}

} // namespace

Tensor nfNet(const Scope& scope, const Tensor& images, const NfNetConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkMultiple("width", config.width, 2);
  checkMultiple("half the width", config.width / 2, config.groupWidth);
  needInput(site, "nfNet's images", images, f32, {kAnySize, kAnySize, kAnySize, config.channels});

  Tensor x = activate(standardConv(scope / "stem" / "first", images, config.width / 2, 3, 2));
  x = standardConv(scope / "stem" / "second", x, config.width, 3, 2);
  double variance = 1;
  for (int64_t stage = 0; stage < config.stages; ++stage) {
    for (int64_t i = 0; i < config.layers; ++i) {
      const int64_t stride = stage > 0 && i == 0 ? 2 : 1;
      const Scope own = scope / "block" / (stage * config.layers + i);
      x = block(own, x, variance, stride, config.groupWidth);
      variance = (stride == 1 ? variance : 1) + kBranchScale * kBranchScale;
    }
  }
  x = nn::dropout(scope / "dropout", globalAveragePool(activate(x)), config.dropout);
  return nn::linear(scope / "head", x, config.classes, {.initStd = 0.01});
}

Family nfNetFamily() { return define({"nfnet"}, taskOf, {{"nfnet-tiny", {}}}); }

} // namespace ingot::models
