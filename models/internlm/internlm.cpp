#include "models/family/family.h"

#include <ingot/models/internlm.h>

namespace ingot::models {
namespace {

constexpr double kInitStd = 0.02;

Task taskOf(Inputs& in, const InternLmConfig& config) {
  const Inputs::Text text = in.text(config.batch, config.seq, config.vocab);
  const Tensor logits = internLm(in.root(), text.ids, text.documents, config, kOwnLines);
  return {logits, crossEntropy(logits, text.labels)};
}

} // namespace

Tensor internLm(const Scope& scope, const Tensor& ids, const Tensor& documents,
                const InternLmConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkHeads(config.width, config.heads);
  needInput(site, "internLm's ids", ids, i32, {kAnySize, kAnySize});

  Tensor x = nn::embedding(scope / "tokens", ids, config.vocab, config.width, {kInitStd});
  for (int64_t layer = 0; layer < config.layers; ++layer)
    x = nn::internLmLayer(scope / "block" / layer, x,
                          {.heads = config.heads,
                           .mlpRatio = config.mlpRatio,
                           .epsilon = config.epsilon,
                           .layer = layer,
                           .initStd = kInitStd,
                           .documents = documents,
                           .dropout = config.dropout,
                           .attentionDropout = config.dropout,
                           .fp32Norm1 = config.fp32Norms,
                           .fp32Norm2 = config.fp32Norms,
                           .recomputeNorms = config.recomputeNorms});
  const auto norm = [&] { return nn::rmsNorm(scope / "norm", x, {config.epsilon}); };
  const Tensor head = tokenMatrix(scope / "head", config.vocab, config.width, kInitStd);
  return nn::linear(config.fp32Norms ? fp32(norm) : norm(), head);
}

Family internLmFamily() {
  return define(
      {.name = "internlm", .isLanguageModel = true}, taskOf,
      {{"internlm-tiny", {}},
       {"internlm-7b",
        {.layers = 32, .heads = 32, .width = 4096, .vocab = 103168, .seq = 2048, .batch = 1}}});
}

} // namespace ingot::models
