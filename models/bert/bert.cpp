#include "models/family/encoder_layer.h"
#include "models/family/family.h"

#include <ingot/models/bert.h>

namespace ingot::models {
namespace {

constexpr double kEpsilon = 1e-12;
constexpr int64_t kSegments = 2;

Tensor dense(const Scope& scope, const Tensor& x, int64_t outputs) {
  return nn::linear(scope, x, outputs, {.initStd = kEncoderInitStd});
}

/// Scores each row of `tokens`, the embedding.
Tensor tokenHead(const Scope& scope, Tensor x, const Tensor& tokens, const BertConfig& config) {
  x = dense(scope / "dense", x, tokens.size(1));
  x = nn::layerNorm(scope / "norm", config.exactGelu ? geluErf(x) : gelu(x), {kEpsilon});
  const Tensor bias = scope.parameter("bias", {config.vocab}, init::zeros());
  return nn::linear(x, tokens, parallelize(bias, {.padded = true}));
}

Task taskOf(Inputs& in, const BertConfig& config) {
  const Shape shape = {config.batch, config.seq};
  const BertResult result =
      bert(in.root(), in.integers("ids", shape, config.vocab),
           in.integers("segments", shape, kSegments), in.flags("mask", shape), config, kOwnLines);
  const CrossEntropyOptions each = {.weights = in.sampleWeights(config.batch)};
  return {result.logits,
          crossEntropy(result.logits, in.integers("labels", shape, config.vocab), each) +
              crossEntropy(result.pairLogits, in.integers("pair_labels", {config.batch}, 2), each)};
}

} // namespace

BertResult bert(const Scope& scope, const Tensor& ids, const Tensor& segments, const Tensor& mask,
                const BertConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkHeads(config.width, config.heads);
  needInput(site, "bert's ids", ids, i32, {kAnySize, kAnySize});
  needInput(site, "bert's segments", segments, i32, ids.shape());
  needInput(site, "bert's mask", mask, boolean, ids.shape());
  const int64_t batch = ids.size(0);
  const int64_t time = ids.size(1);
  if (time > config.positions)
    refuse("a sequence of {} is longer than the {} positions: change one", time, config.positions);

  const auto table = [&](std::string_view name, int64_t rows) {
    return (scope / name)
        .parameter("weight", {rows, config.embedding > 0 ? config.embedding : config.width},
                   init::normal(kEncoderInitStd));
  };
  const Tensor tokens = parallelize(table("tokens", config.vocab), {.padded = true});
  Tensor x = take(tokens, ids) + take(table("segments", kSegments), segments) +
             slice(table("positions", config.positions), 0, 0, time);
  x = nn::dropout(scope / "dropout", nn::layerNorm(scope / "norm", x, {kEpsilon}), config.dropout);
  if (config.embedding > 0)
    x = dense(scope / "project", x, config.width);

  const EncoderLayer layer = {.heads = config.heads,
                              .epsilon = kEpsilon,
                              .dropout = config.dropout,
                              .attentionDropout = config.dropout,
                              .activation =
                                  config.exactGelu ? nn::Activation::geluErf : nn::Activation::gelu,
                              .mask = reshape(mask, {batch, 1, 1, time})};
  for (int64_t i = 0; i < config.layers; ++i) {
    const Scope block = scope / "block" / i;
    x = layer(config.sharedLayers ? block.sharing(scope / "block" / "shared") : block, x);
  }

  const Tensor first = reshape(slice(x, 1, 0, 1), {batch, config.width});
  const Tensor pooled = tanh(dense(scope / "pooler", first, config.width));
  return {tokenHead(scope / "head", x, tokens, config), dense(scope / "pair", pooled, 2), x};
}

Family bertFamily() {
  constexpr BertConfig kBase = {
      .layers = 12, .heads = 12, .width = 768, .vocab = 30522, .seq = 128};
  const auto albert = [](BertConfig config, int64_t embedding, int64_t vocab) {
    config.embedding = embedding;
    config.vocab = vocab;
    config.dropout = 0;
    config.exactGelu = false;
    config.sharedLayers = true;
    return config;
  };
  return define({"bert"}, taskOf,
                {{"bert-tiny", {}},
                 {"bert-base", kBase},
                 {"albert-tiny", albert({.layers = 4}, 32, 1000)},
                 {"albert-base", albert(kBase, 128, 30000)}});
}

} // namespace ingot::models
