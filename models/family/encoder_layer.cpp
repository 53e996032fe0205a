#include "models/family/encoder_layer.h"

#include <ingot/ops.h>

namespace ingot::models {

Tensor EncoderLayer::operator()(const Scope& scope, const Tensor& x) const {
  const auto around = [&](const char* normName, const char* name, const Tensor& input,
                          const auto& branch) {
    const auto norm = [&](const Tensor& y) {
      return nn::layerNorm(scope / normName, y, {epsilon});
    };
    const Tensor y = branch(scope / name, normFirst ? norm(input) : input);
    const Tensor total = input + nn::dropout(scope / name / "dropout", y, dropout);
    return normFirst ? total : norm(total);
  };
  const Tensor attended = around("norm1", "attn", x, [&](const Scope& own, const Tensor& y) {
    return nn::selfAttention(
        own, y,
        {.heads = heads, .mask = mask, .dropout = attentionDropout, .initStd = kEncoderInitStd});
  });
  return around("norm2", "mlp", attended, [&](const Scope& own, const Tensor& y) {
    return nn::mlp(own, y, 4 * y.size(-1), {.initStd = kEncoderInitStd, .activation = activation});
  });
}

} // namespace ingot::models
