#include "models/llama/decoder.h"

#include "models/llama/rope.h"

#include <ingot/experts.h>

#include <algorithm>

namespace ingot::models {
namespace {

void check(const LlamaConfig& config) {
  checkConfig(config);
  if (config.headSize % 2 != 0)
    refuse("head_size must be even, but is {}", config.headSize);
  if (config.headSize == 0 && config.width % (2 * config.heads) != 0)
    refuse("a width of {} cannot be split into {} heads of an even size: change one of them",
           config.width, config.heads);
  if (config.kvHeads > 0 && config.heads % config.kvHeads != 0)
    refuse("{} heads cannot share {} kv_heads evenly: change one of them", config.heads,
           config.kvHeads);
  if (config.experts > 0 && config.topK > config.experts)
    refuse("a top_k of {} is more than the {} experts: change one of them", config.topK,
           config.experts);
  checkRope(config);
}

nn::RmsNormOptions normOf(const LlamaConfig& config) {
  return {.epsilon = config.epsilon, .zeroCenteredGain = config.zeroCenteredGain};
}

Tensor attend(const Scope& scope, const Tensor& x, const Tensor& documents, int64_t layer,
              const LlamaConfig& config) {
  const int64_t scalar = config.scoreScalar > 0 ? config.scoreScalar : config.sizeOfHead();
  nn::SelfAttentionOptions options = {.heads = config.heads,
                                      .kvHeads = config.keyValueHeads(),
                                      .causal = true,
                                      .documents = documents,
                                      .dropout = config.dropoutAttention.value_or(config.dropout),
                                      .linearBias = config.qkvBias,
                                      .initStd = config.initStd,
                                      .outInitStd = outInitStdOf(config),
                                      .outBias = config.outBias,
                                      .headSize = config.sizeOfHead(),
                                      .scale = 1 / std::sqrt(static_cast<double>(scalar)),
                                      .window = config.hasWindow(layer) ? config.slidingWindow : 0,
                                      .softcap = config.attentionSoftcap};
  if (config.qkNorm)
    options.qkNorm = normOf(config);
  setRope(scope, config, layer, x.size(1), options);
  return nn::selfAttention(scope, x, options);
}

Tensor mlp(const Scope& scope, const Tensor& x, int64_t hidden, const LlamaConfig& config) {
  return nn::swiGlu(scope, x, hidden,
                    {.bias = config.mlpBias,
                     .initStd = config.initStd,
                     .outInitStd = outInitStdOf(config),
                     .activation = config.activation,
                     .fused = config.fusedProjections});
}

nn::MoeResult mixture(const Scope& scope, Tensor x, const LlamaConfig& config) {
  if (const double jitter = config.routerJitter; jitter > 0)
    x = where(scope.training(),
              x * (1 - jitter + 2 * jitter * uniform(scope / "jitter", x.shape())), x);
  const auto expert = [&](const Scope& own, const Tensor& rows) {
    return mlp(own, rows, config.unitsOfExpert(), config);
  };
  return nn::moe(scope, x, expert,
                 {.experts = config.experts,
                  .topK = config.topK,
                  .dropless = config.dropless,
                  .capacityFactor = config.capacityFactor,
                  .evalCapacityFactor = std::max(config.capacityFactor, 2.0),
                  .renormalize = config.renormalizes(),
                  .balanceWeight = config.balanceWeight});
}

/// [batch, time, width] -> the same. A mixture adds itself to `mixtures`.
Tensor block(const Scope& scope, Tensor x, const Tensor& documents, int64_t layer,
             const LlamaConfig& config, std::vector<nn::MoeResult>& mixtures) {
  const auto join = [&](Tensor branch, const char* norm, const char* dropout) {
    if (config.branchNorms)
      branch = nn::rmsNorm(scope / norm, branch, normOf(config));
    branch = nn::dropout(scope / dropout, branch, config.dropout);
    return config.fp32Residuals ? fp32Residual(x, branch) : x + branch;
  };
  const Tensor first = nn::rmsNorm(scope / "norm1", x, normOf(config));
  x = join(attend(scope / "attn", first, documents, layer, config), "attn_norm", "dropout1");
  const Tensor second = nn::rmsNorm(scope / "norm2", x, normOf(config));
  return join(config.hasExperts(layer)
                  ? mixtures.emplace_back(mixture(scope / "moe", second, config)).output
                  : mlp(scope / "mlp", second, config.hidden, config),
              "mlp_norm", "dropout2");
}

/// The sum of the layers' losses, or transformers' loss, which takes the tokens of all layers as
/// those of one mixture, and is `topK` times the weight for an even load.
Tensor balancingLossOf(const std::vector<nn::MoeResult>& mixtures, int64_t tokens,
                       const LlamaConfig& config) {
  const auto total = [&](Tensor nn::MoeResult::* member) {
    Tensor all = mixtures.front().*member;
    for (const nn::MoeResult& mixed : std::span(mixtures).subspan(1))
      all += mixed.*member;
    return all;
  };
  if (!config.pooledBalance)
    return total(&nn::MoeResult::balancingLoss);
  const auto layers = static_cast<double>(mixtures.size());
  const double weight = config.balanceWeight * static_cast<double>(config.experts) /
                        (layers * layers * static_cast<double>(tokens));
  return sum(total(&nn::MoeResult::meanProbability) * cast(total(&nn::MoeResult::load), f32)) *
         weight;
}

} // namespace

LlamaResult llama(const Scope& scope, const Tensor& ids, const Tensor& documents,
                  const LlamaConfig& config, Here here) {
  const CallSite site(scope, here);
  check(config);
  needInput(site, "the ids", ids, i32, {kAnySize, kAnySize});
  if (documents.defined())
    needInput(site, "the documents", documents, i32, ids.shape());

  const Tensor tokens = tokenMatrix(scope / "tokens", config.vocab, config.width, config.initStd);
  Tensor x = take(tokens, ids);
  if (config.padToken >= 0)
    x = where(reshape(ids, {ids.size(0), ids.size(1), 1}) == config.padToken, stopGradient(x), x);
  if (config.scaledEmbedding)
    x = x * std::sqrt(static_cast<double>(config.width));
  std::vector<nn::MoeResult> mixtures;
  for (int64_t layer = 0; layer < config.layers; ++layer)
    x = block(scope / "block" / layer, x, documents, layer, config, mixtures);
  x = nn::rmsNorm(scope / "norm", x, normOf(config));

  LlamaResult result;
  result.logits = languageHead(scope, x, tokens, config);
  if (const double cap = config.logitSoftcap; cap > 0)
    result.logits = tanh(result.logits * (1 / cap)) * cap;
  if (!mixtures.empty())
    result.balancingLoss = balancingLossOf(mixtures, elementCount(ids.shape()), config);
  return result;
}

} // namespace ingot::models
