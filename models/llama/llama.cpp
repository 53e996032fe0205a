#include "models/family/family.h"
#include "models/llama/rope_scaling.h"

#include <ingot/experts.h>
#include <ingot/models/llama.h>

#include <cmath>

namespace ingot::models {
namespace {

void check(const LlamaConfig& config) {
  checkConfig(config);
  if (config.headSize % 2 != 0)
    refuse("head_size must be even, but is {}", config.headSize);
  if (config.ropeSlowTurns >= config.ropeFastTurns)
    refuse("rope_slow_turns must be below rope_fast_turns, but they are {} and {}",
           config.ropeSlowTurns, config.ropeFastTurns);
  if (config.headSize == 0 && config.width % (2 * config.heads) != 0)
    refuse("a width of {} cannot be split into {} heads of an even size: change one of them",
           config.width, config.heads);
  if (config.kvHeads > 0 && config.heads % config.kvHeads != 0)
    refuse("{} heads cannot share {} kv_heads evenly: change one of them", config.heads,
           config.kvHeads);
  if (config.experts > 0 && config.topK > config.experts)
    refuse("a top_k of {} is more than the {} experts: change one of them", config.topK,
           config.experts);
}

/// [batch, time, width] -> the same. A mixture adds to `balancingLoss`.
Tensor block(const Scope& scope, Tensor x, const Tensor& documents, const LlamaConfig& config,
             Tensor& balancingLoss) {
  // The residual stream sums 2 * layers branches, and should start with the variance of one.
  const double outInitStd = config.initStd / std::sqrt(2 * static_cast<double>(config.layers));
  const nn::RmsNormOptions norm{.epsilon = config.epsilon};
  const int64_t headSize = config.sizeOfHead();
  const Tensor attended =
      nn::selfAttention(scope / "attn", nn::rmsNorm(scope / "norm1", x, norm),
                        {.heads = config.heads,
                         .kvHeads = config.keyValueHeads(),
                         .causal = true,
                         .documents = documents,
                         .rotary = true,
                         .rotaryBase = config.ropeBase,
                         .dropout = config.dropoutAttention.value_or(config.dropout),
                         .linearBias = config.qkvBias,
                         .initStd = config.initStd,
                         .outInitStd = outInitStd,
                         .outBias = config.outBias,
                         .headSize = headSize,
                         .scale = scoreFactor(config) / std::sqrt(static_cast<double>(headSize)),
                         .rotaryFrequencies = scaledFrequencies(config, headSize)});
  x += nn::dropout(scope / "dropout1", attended, config.dropout);

  const auto mlp = [&](const Scope& own, const Tensor& rows) {
    return nn::swiGlu(
        own, rows, config.hidden,
        {.bias = config.mlpBias, .initStd = config.initStd, .outInitStd = outInitStd});
  };
  const Tensor normed = nn::rmsNorm(scope / "norm2", x, norm);
  if (config.experts == 0)
    return x + nn::dropout(scope / "dropout2", mlp(scope / "mlp", normed), config.dropout);
  // Renormalising a single choice would leave the gate without a gradient.
  const nn::MoeResult mixed = nn::moe(scope / "moe", normed, mlp,
                                      {.experts = config.experts,
                                       .topK = config.topK,
                                       .capacityFactor = config.capacityFactor,
                                       .evalCapacityFactor = std::max(config.capacityFactor, 2.0),
                                       .renormalize = config.topK > 1});
  balancingLoss =
      balancingLoss.defined() ? balancingLoss + mixed.balancingLoss : mixed.balancingLoss;
  return x + nn::dropout(scope / "dropout2", mixed.output, config.dropout);
}

Task taskOf(Inputs& in, const LlamaConfig& config) {
  const auto [ids, labels, documents] = in.text(config.batch, config.seq, config.vocab);
  const auto [logits, balancingLoss] = llama(in.root(), ids, documents, config);
  const Tensor entropy = crossEntropy(logits, labels);
  if (!balancingLoss.defined())
    return {logits, entropy};
  // Without the balancing loss, an evaluation's loss can be compared with any other model's.
  return {logits, where(in.root().training(), entropy + balancingLoss, entropy)};
}

} // namespace

LlamaConfig llamaPreset(std::string_view name) { return ZooModel(name).config<LlamaConfig>(); }

LlamaResult llama(const Scope& scope, const Tensor& ids, const LlamaConfig& config, Here here) {
  return llama(scope, ids, Tensor(), config, here);
}

LlamaResult llama(const Scope& scope, const Tensor& ids, const Tensor& documents,
                  const LlamaConfig& config, Here here) {
  const CallSite site(scope, here);
  check(config);
  needInput(site, "llama's ids", ids, i32, {kAnySize, kAnySize});

  const Tensor tokens = tokenMatrix(scope / "tokens", config.vocab, config.width, config.initStd);
  LlamaResult result;
  Tensor x = take(tokens, ids);
  if (config.padToken >= 0)
    x = where(reshape(ids, {ids.size(0), ids.size(1), 1}) == config.padToken, stopGradient(x), x);
  for (int64_t layer = 0; layer < config.layers; ++layer)
    x = block(scope / "block" / layer, x, documents, config, result.balancingLoss);
  x = nn::rmsNorm(scope / "norm", x, {.epsilon = config.epsilon});
  result.logits = nn::linear(
      x, config.tiedHead ? tokens
                         : tokenMatrix(scope / "head", config.vocab, config.width, config.initStd));
  return result;
}

Family llamaFamily() {
  return define({.name = "llama", .isLanguageModel = true}, taskOf,
                {{"llama-tiny",
                  {.layers = 4,
                   .heads = 4,
                   .kvHeads = 2,
                   .width = 128,
                   .hidden = 352,
                   .vocab = 256,
                   .seq = 64,
                   .batch = 12}},
                 {"smollm2-135m",
                  {.layers = 30,
                   .heads = 9,
                   .kvHeads = 3,
                   .width = 576,
                   .hidden = 1536,
                   .vocab = 49152,
                   .seq = 256,
                   .batch = 2,
                   .ropeBase = 100000,
                   .tiedHead = true}},
                 {"llama-8b",
                  {.layers = 32,
                   .heads = 32,
                   .kvHeads = 8,
                   .width = 4096,
                   .hidden = 14336,
                   .vocab = 128256,
                   .seq = 8192,
                   .ropeBase = 500000}},
                 {"moe-tiny",
                  {.layers = 4,
                   .heads = 4,
                   .width = 128,
                   .hidden = 128,
                   .vocab = 256,
                   .seq = 64,
                   .batch = 12,
                   .experts = 8}}});
}

} // namespace ingot::models
