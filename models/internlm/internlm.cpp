#include "models/family/family.h"

#include <ingot/init.h>
#include <ingot/losses.h>
#include <ingot/models/internlm.h>
#include <ingot/nn.h>
#include <ingot/regions.h>

namespace ingot::models {
namespace {

constexpr double kInitStd = 0.02;

Settings settingsOf(InternLmConfig& config) {
  return {{"layers", repeats(&config.layers)},
          {"heads", Size{&config.heads}},
          {"width", Size{&config.width}},
          {"vocab", Size{&config.vocab}},
          {"seq", Size{&config.seq}},
          {"batch", Size{&config.batch}},
          {"mlp_ratio", Positive{&config.mlpRatio}},
          {"epsilon", Positive{&config.epsilon}},
          {"dropout", Probability{&config.dropout}},
          {"recompute_norms", Switch{&config.recomputeNorms}},
          {"fp32_norms", Switch{&config.fp32Norms}}};
}

Objective objectiveOf(Inputs& in, const InternLmConfig& config) {
  const Inputs::Text text = in.text(config.batch, config.seq, config.vocab);
  const Tensor logits = internLm(in.root(), text.ids, text.documents, config);
  return {logits, crossEntropy(logits, text.labels)};
}

} // namespace

Tensor internLm(const Scope& scope, const Tensor& ids, const Tensor& documents,
                const InternLmConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config, settingsOf);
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
  const Tensor head =
      (scope / "head").parameter("weight", {config.vocab, config.width}, init::normal(kInitStd));
  return nn::linear(config.fp32Norms ? fp32(norm) : norm(), parallelize(head, {.padded = true}));
}

Family internLmFamily() {
  return define(
      {.name = "internlm", .kind = "an InternLM", .isLanguageModel = true}, settingsOf, objectiveOf,
      {{"internlm-tiny", {}},
       {"internlm-7b",
        {.layers = 32, .heads = 32, .width = 4096, .vocab = 103168, .seq = 2048, .batch = 1}}});
}

} // namespace ingot::models
