#include "models/llama/decoder.h"

#include <ingot/experts.h>

#include <algorithm>
#include <numbers>

namespace ingot::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// 0 at `from` and before it, 1 at `to` and after it.
double ramp(double x, double from, double to) {
  return std::clamp((x - from) / (to - from), 0.0, 1.0);
}

/// How much of the rotary scaling a pair gets: all at low frequencies, and none at high ones.
double shareOf(const LlamaConfig& config, double pair, double pairs) {
  const double firstTurns = static_cast<double>(config.ropeOriginalSeq) / kTurn;
  if (config.ropeScaling == RopeScaling::linear)
    return 1;
  if (config.ropeScaling == RopeScaling::llama3)
    return ramp(firstTurns * std::pow(config.ropeBase, -pair / pairs), config.ropeFastTurns,
                config.ropeSlowTurns);
  // YaRN's ramp is linear in the pair's number, and has whole ends.
  const auto pairWith = [&](double turns) {
    return pairs * std::log(firstTurns / turns) / std::log(config.ropeBase);
  };
  const double first = std::max(std::floor(pairWith(config.ropeFastTurns)), 0.0);
  const double last = std::min(std::ceil(pairWith(config.ropeSlowTurns)), (2 * pairs) - 1);
  return ramp(pair, first, first == last ? last + 1 : last);
}

/// Radians a position, for each pair of a head's elements. Empty without scaling.
std::vector<float> scaledFrequencies(const LlamaConfig& config, int64_t headSize) {
  if (config.ropeScaling == RopeScaling::none)
    return {};
  std::vector<float> frequencies(headSize / 2);
  const auto pairs = static_cast<double>(frequencies.size());
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const auto pair = static_cast<double>(i);
    const double plain = std::pow(config.ropeBase, -pair / pairs);
    frequencies[i] = static_cast<float>(
        std::lerp(plain, plain / config.ropeFactor, shareOf(config, pair, pairs)));
  }
  return frequencies;
}

/// What the scaling multiplies attention's scores by.
double scoreFactor(const LlamaConfig& config) {
  if (config.ropeScaling != RopeScaling::yarn || config.ropeFactor <= 1)
    return 1;
  // Queries and keys each grow by this much.
  const double growth = 1 + (0.1 * std::log(config.ropeFactor));
  return growth * growth;
}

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

nn::SelfAttentionOptions attentionOf(const LlamaConfig& config, const Tensor& documents) {
  const int64_t headSize = config.sizeOfHead();
  return {.heads = config.heads,
          .kvHeads = config.keyValueHeads(),
          .causal = true,
          .documents = documents,
          .rotary = true,
          .rotaryBase = config.ropeBase,
          .dropout = config.dropoutAttention.value_or(config.dropout),
          .linearBias = config.qkvBias,
          .initStd = config.initStd,
          .outInitStd = outInitStdOf(config),
          .outBias = config.outBias,
          .headSize = headSize,
          .scale = scoreFactor(config) / std::sqrt(static_cast<double>(headSize)),
          .rotaryFrequencies = scaledFrequencies(config, headSize)};
}

/// [batch, time, width] -> the same. A mixture adds to `balancingLoss`.
Tensor block(const Scope& scope, Tensor x, const nn::SelfAttentionOptions& attention,
             const LlamaConfig& config, Tensor& balancingLoss) {
  const nn::RmsNormOptions norm{.epsilon = config.epsilon};
  const Tensor attended =
      nn::selfAttention(scope / "attn", nn::rmsNorm(scope / "norm1", x, norm), attention);
  x += nn::dropout(scope / "dropout1", attended, config.dropout);

  const auto mlp = [&](const Scope& own, const Tensor& rows) {
    return nn::swiGlu(
        own, rows, config.hidden,
        {.bias = config.mlpBias, .initStd = config.initStd, .outInitStd = outInitStdOf(config)});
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

} // namespace

LlamaResult decoder(const CallSite& site, const Scope& scope, const Tensor& ids,
                    const Tensor& documents, const LlamaConfig& config, const AttentionHook& hook) {
  check(config);
  needInput(site, "the ids", ids, i32, {kAnySize, kAnySize});

  const Tensor tokens = tokenMatrix(scope / "tokens", config.vocab, config.width, config.initStd);
  LlamaResult result;
  Tensor x = take(tokens, ids);
  if (config.padToken >= 0)
    x = where(reshape(ids, {ids.size(0), ids.size(1), 1}) == config.padToken, stopGradient(x), x);
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    nn::SelfAttentionOptions attention = attentionOf(config, documents);
    if (hook)
      hook(layer, attention);
    x = block(scope / "block" / layer, x, attention, config, result.balancingLoss);
  }
  x = nn::rmsNorm(scope / "norm", x, {.epsilon = config.epsilon});
  result.logits = languageHead(scope, x, tokens, config);
  return result;
}

} // namespace ingot::models
