#include "models/family/family.h"

#include <ingot/models/gpt.h>

namespace ingot::models {
namespace {

double scoreScale(const GptConfig& config, int64_t layer) {
  const int64_t headSize = config.width / config.heads;
  const double scale = config.scaleBySize ? 1 / std::sqrt(static_cast<double>(headSize)) : 1;
  return config.scaleByLayer ? scale / static_cast<double>(layer + 1) : scale;
}

/// [batch, time, width] -> the same.
Tensor block(const Scope& scope, Tensor x, const Tensor& documents, const GptConfig& config,
             int64_t layer) {
  const nn::LayerNormOptions norm{.epsilon = config.epsilon};
  const Tensor attended =
      nn::selfAttention(scope / "attn", nn::layerNorm(scope / "norm1", x, norm),
                        {.heads = config.heads,
                         .causal = true,
                         .documents = documents,
                         .dropout = config.dropoutAttention.value_or(config.dropout),
                         .initStd = config.initStd,
                         .outInitStd = outInitStdOf(config),
                         .scale = scoreScale(config, layer)});
  x += nn::dropout(scope / "dropout1", attended, config.dropout);
  const Tensor mixed =
      nn::mlp(scope / "mlp", nn::layerNorm(scope / "norm2", x, norm), config.hiddenUnits(),
              {.initStd = config.initStd,
               .outInitStd = outInitStdOf(config),
               .activation = config.activation});
  return x + nn::dropout(scope / "dropout2", mixed, config.dropout);
}

Task taskOf(Inputs& in, const GptConfig& config) {
  const auto [ids, labels, documents] = in.text(config.batch, config.seq, config.vocab);
  const Tensor logits = gpt(in.root(), ids, documents, config, kOwnLines);
  return {logits, crossEntropy(logits, labels)};
}

} // namespace

GptConfig gptPreset(std::string_view name) { return ZooModel(name).config<GptConfig>(); }

Tensor gpt(const Scope& scope, const Tensor& ids, const GptConfig& config, Here here) {
  return gpt(scope, ids, Tensor(), config, here);
}

Tensor gpt(const Scope& scope, const Tensor& ids, const Tensor& documents, const GptConfig& config,
           Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkHeads(config.width, config.heads);
  if (ids.dtype() != i32 || ids.rank() != 2 || ids.size(1) > config.seq)
    site.fail(fmt::format("gpt needs i32 [batch, time] with a time of at most {}, but got {} {}",
                          config.seq, toString(ids.dtype()), toString(ids.shape())));

  const Tensor tokens = tokenMatrix(scope / "tokens", config.vocab, config.width, config.initStd);
  const Tensor positions =
      (scope / "positions")
          .parameter("weight", {config.seq, config.width}, init::normal(config.initStd));

  Tensor x = take(tokens, ids);
  x += documents.defined() ? take(positions, nn::positionsInDocuments(scope, documents))
                           : slice(positions, 0, 0, ids.size(1));
  x = nn::dropout(scope / "dropout", x, config.dropoutEmbedding.value_or(config.dropout));
  for (int64_t layer = 0; layer < config.layers; ++layer)
    x = block(scope / "block" / layer, x, documents, config, layer);
  x = nn::layerNorm(scope / "norm", x, {.epsilon = config.epsilon});
  return languageHead(scope, x, tokens, config);
}

Family gptFamily() {
  return define({.name = "gpt", .isLanguageModel = true}, taskOf,
                {// layers, heads, width, vocab, seq, batch, dropout
                 {"gpt-tiny", {4, 4, 128, 256, 64, 12, 0}},
                 {"gpt-baby", {6, 6, 384, 256, 256, 4, 0.2}},
                 {"gpt2", {12, 12, 768, 50257, 1024, 1, 0}},
                 {"layer-126m", {1, 12, 768, 256, 2048, 1, 0.1}}});
}

} // namespace ingot::models
