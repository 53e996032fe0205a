// Attention with its projections, and the InternLM layer around it.
#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/nn.h>
#include <ingot/regions.h>

#include <cmath>
#include <utility>

namespace ingot::nn {

namespace {

constexpr int64_t kInternLmHiddenMultiple = 256;

/// How a layer goes from the model's width to heads and back.
struct Heads {
  int64_t query;
  int64_t keyValue;
  int64_t size;
  int64_t width;
  LinearOptions in;
  LinearOptions out;

  /// [batch, time, any] -> [batch, time, count, size] for each of `counts`, from one linear layer.
  /// Slices of the head axis cost no copy.
  std::vector<Tensor> project(const Scope& scope, const Tensor& x,
                              const std::vector<int64_t>& counts) const {
    TensorSplit byHeads{.headSize = size};
    int64_t total = 0;
    for (int64_t count : counts) {
      byHeads.segments.push_back(count * size);
      total += count;
    }
    LinearOptions options = in;
    options.split = byHeads;
    const Tensor fused = linear(scope, x, total * size, options);
    return split(reshape(fused, {x.size(0), x.size(1), total, size}), 2, counts);
  }

  /// [batch, time, query, size] -> [batch, time, width]
  Tensor merge(const Scope& scope, const Tensor& x) const {
    return linear(scope, reshape(x, {x.size(0), x.size(1), query * size}), width, out);
  }
};

template <class Options>
Heads planHeads(const Call& call, const Tensor& x, const Options& options,
                std::optional<int64_t> headSize = {}) {
  call.needSequences(x);
  call.needProbability("a dropout", options.dropout);
  const int64_t heads = options.heads;
  const int64_t kvHeads = options.kvHeads.value_or(heads);
  if (heads < 1 || (!headSize && x.size(2) % heads != 0))
    call.reject(fmt::format("a number of heads that divides the width of {}", toString(x.shape())),
                std::to_string(heads));
  if (kvHeads < 1 || heads % kvHeads != 0)
    call.reject(fmt::format("kvHeads that divides the {} heads", heads), std::to_string(kvHeads));
  const int64_t size = headSize.value_or(x.size(2) / heads);
  call.needPositive("a head size", size);
  return {.query = heads,
          .keyValue = kvHeads,
          .size = size,
          .width = x.size(2),
          .in = {.bias = options.linearBias, .initStd = options.initStd},
          .out = {.bias = options.linearBias,
                  .initStd = options.outInitStd ? options.outInitStd : options.initStd,
                  .split = TensorSplit{.axis = 1, .headSize = size}}};
}

/// Before each half of an InternLM layer: the new residual stream, and its norm.
std::pair<Tensor, Tensor> dropAddNorm(const Scope& scope, const Tensor& branch,
                                      const Tensor& residual, bool fp32Norm,
                                      const InternLmOptions& options) {
  const auto body = [&] {
    Tensor total = dropout(scope / "dropout", branch, options.dropout);
    if (residual.defined())
      total += residual;
    const auto norm = [&] { return rmsNorm(scope, total, {.epsilon = options.epsilon}); };
    return std::pair(total, fp32Norm ? fp32(norm) : norm());
  };
  return options.recomputeNorms ? recompute(body) : body();
}

} // namespace

Tensor selfAttention(const Scope& scope, const Tensor& x, const SelfAttentionOptions& options,
                     Here here) {
  const Call call("selfAttention", scope, here);
  Heads heads = planHeads(call, x, options, options.headSize);
  heads.out.bias = options.outBias.value_or(options.linearBias);
  const std::vector<Tensor> qkv =
      heads.project(scope / "qkv", x, {heads.query, heads.keyValue, heads.keyValue});

  Tensor q = qkv[0];
  Tensor k = qkv[1];
  if (options.qkNorm) {
    q = rmsNorm(scope / "q_norm", q, *options.qkNorm);
    k = rmsNorm(scope / "k_norm", k, *options.qkNorm);
  }
  if (options.rotary) {
    RotaryOptions turn{.base = options.rotaryBase,
                       .frequencies = options.rotaryFrequencies,
                       .size = options.rotarySize,
                       .scale = options.rotaryScale,
                       .stretch = options.rotaryStretch};
    if (options.documents.defined())
      turn.positions = positionsInDocuments(scope, options.documents);
    q = rotary(scope, q, turn);
    k = rotary(scope, k, turn);
  }
  const Tensor attended = attention(scope / "scores", q, k, qkv[2],
                                    {.scale = options.scale,
                                     .causal = options.causal,
                                     .mask = options.mask,
                                     .bias = options.bias,
                                     .documents = options.documents,
                                     .dropout = options.dropout,
                                     .window = options.window,
                                     .softcap = options.softcap});
  return heads.merge(scope / "out", attended);
}

Tensor crossAttention(const Scope& scope, const Tensor& x, const Tensor& context,
                      const CrossAttentionOptions& options, Here here) {
  const Call call("crossAttention", scope, here);
  const Heads heads = planHeads(call, x, options);
  call.needContext(context, x);

  const Tensor q = heads.project(scope / "q", x, {heads.query}).front();
  const std::vector<Tensor> kv =
      heads.project(scope / "kv", context, {heads.keyValue, heads.keyValue});
  const Tensor attended =
      attention(scope / "scores", q, kv[0], kv[1],
                {.mask = options.mask, .bias = options.bias, .dropout = options.dropout});
  return heads.merge(scope / "out", attended);
}

Tensor internLmLayer(const Scope& scope, const Tensor& x, const InternLmOptions& options,
                     Here here) {
  const Call call("internLmLayer", scope, here);
  call.needSequences(x);
  call.needPositive("an mlpRatio", options.mlpRatio);
  if (options.layer < 0)
    call.reject("a layer of at least 0", std::to_string(options.layer));
  const double outInitStd = options.initStd / std::sqrt(2 * static_cast<double>(options.layer + 1));
  const auto hidden = static_cast<int64_t>(static_cast<double>(x.size(2)) * options.mlpRatio);

  const auto [input, normed1] = dropAddNorm(scope / "norm1", x, {}, options.fp32Norm1, options);
  const Tensor attended = selfAttention(scope / "attn", normed1,
                                        {.heads = options.heads,
                                         .causal = true,
                                         .documents = options.documents,
                                         .rotary = true,
                                         .dropout = options.attentionDropout,
                                         .initStd = options.initStd,
                                         .outInitStd = outInitStd});
  const auto [residual, normed2] =
      dropAddNorm(scope / "norm2", attended, input, options.fp32Norm2, options);
  return residual + swiGlu(scope / "mlp", normed2, hidden,
                           {.multipleOf = kInternLmHiddenMultiple,
                            .initStd = options.initStd,
                            .outInitStd = outInitStd});
}

} // namespace ingot::nn
