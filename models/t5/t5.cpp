#include "models/family/family.h"

#include <ingot/models/t5.h>

#include <algorithm>

namespace ingot::models {
namespace {

constexpr nn::RmsNormOptions kNorm = {.epsilon = 1e-6};
constexpr int64_t kBuckets = 32;
constexpr double kFarthest = 128;

double inverseRoot(int64_t size) { return 1 / std::sqrt(static_cast<double>(size)); }

/// The first half of the buckets are exact distances, and the others grow geometrically.
int64_t bucketOf(int64_t distance, int64_t buckets) {
  const int64_t exact = buckets / 2;
  if (distance < exact)
    return distance;
  const auto near = static_cast<double>(exact);
  const double share =
      std::log2(static_cast<double>(distance) / near) / std::log2(kFarthest / near);
  return std::min(exact + static_cast<int64_t>(share * near), buckets - 1);
}

/// [heads, queries, keys]. An encoder gives half of the buckets to each direction.
Tensor positionBias(const Scope& scope, int64_t time, bool causal, const T5Config& config) {
  // By how far the key lies ahead of the query, from 1 - time on.
  std::vector<int32_t> buckets;
  for (int64_t ahead = 1 - time; ahead < time; ++ahead)
    buckets.push_back(static_cast<int32_t>(causal ? bucketOf(std::max<int64_t>(-ahead, 0), kBuckets)
                                                  : bucketOf(std::abs(ahead), kBuckets / 2) +
                                                        (ahead > 0 ? kBuckets / 2 : 0)));
  const Tensor table =
      scope.parameter("weight", {kBuckets, config.heads}, init::normal(inverseRoot(config.width)));
  const Tensor byOffset = take(table, scope.constant({std::ssize(buckets)}, buckets));
  const Tensor offsets = scope.iota(time) - reshape(scope.iota(time), {time, 1}) + (time - 1);
  return permute(take(byOffset, offsets), {2, 0, 1});
}

/// The scores are not scaled; the queries start smaller instead.
Tensor attend(const Scope& scope, const Tensor& x, const Tensor& context, AttentionOptions options,
              const T5Config& config) {
  const int64_t size = config.width / config.heads;
  const auto heads = [&](const char* name, const Tensor& y, int64_t shrink) {
    const nn::LinearOptions dense = {.bias = false,
                                     .initStd = inverseRoot(config.width * shrink),
                                     .split = TensorSplit{.headSize = size}};
    return reshape(nn::linear(scope / name, y, config.width, dense),
                   {y.size(0), y.size(1), config.heads, size});
  };
  options.scale = 1;
  options.dropout = config.dropout;
  const Tensor y = attention(scope / "scores", heads("q", x, size), heads("k", context, 1),
                             heads("v", context, 1), options);
  return nn::linear(scope / "out", reshape(y, x.shape()), config.width,
                    {.bias = false, .split = TensorSplit{.axis = 1, .headSize = size}});
}

Tensor feedForward(const Scope& scope, const Tensor& x, const T5Config& config) {
  const Tensor units =
      relu(nn::linear(scope / "up", x, 4 * config.width, {.bias = false, .split = TensorSplit{}}));
  return nn::linear(scope / "down", nn::dropout(scope / "up" / "dropout", units, config.dropout),
                    config.width, {.bias = false, .split = TensorSplit{.axis = 1}});
}

/// The encoder or, given the encoder's output `encoded`, the decoder. `mask` is over the source.
Tensor stack(const Scope& scope, Tensor x, const Tensor& encoded, const Tensor& mask,
             const T5Config& config) {
  const bool decodes = encoded.defined();
  const AttentionOptions self = {.causal = decodes,
                                 .mask = decodes ? Tensor() : mask,
                                 .bias =
                                     positionBias(scope / "positions", x.size(1), decodes, config)};
  const auto addBranch = [&](const Scope& own, const auto& branch) {
    const Tensor y = branch(own, nn::rmsNorm(own / "norm", x, kNorm));
    x += nn::dropout(own / "dropout", y, config.dropout);
  };
  x = nn::dropout(scope / "dropout1", x, config.dropout);
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    addBranch(scope / layer / "attn",
              [&](const Scope& own, const Tensor& y) { return attend(own, y, y, self, config); });
    if (decodes)
      addBranch(scope / layer / "cross", [&](const Scope& own, const Tensor& y) {
        return attend(own, y, encoded, {.mask = mask}, config);
      });
    addBranch(scope / layer / "mlp",
              [&](const Scope& own, const Tensor& y) { return feedForward(own, y, config); });
  }
  return nn::dropout(scope / "dropout2", nn::rmsNorm(scope / "norm", x, kNorm), config.dropout);
}

Task taskOf(Inputs& in, const T5Config& config) {
  const Shape source = {config.batch, config.seq};
  const Shape target = {config.batch, config.targetSeq};
  return classify(in, t5(in.root(), in.integers("source", source, config.vocab),
                         in.flags("mask", source), in.integers("ids", target, config.vocab), config,
                         kOwnLines));
}

} // namespace

Tensor t5(const Scope& scope, const Tensor& source, const Tensor& mask, const Tensor& ids,
          const T5Config& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  checkHeads(config.width, config.heads);
  needInput(site, "t5's source", source, i32, {kAnySize, kAnySize});
  needInput(site, "t5's mask", mask, boolean, source.shape());
  needInput(site, "t5's ids", ids, i32, {source.size(0), kAnySize});

  const Tensor tokens = tokenMatrix(scope / "tokens", config.vocab, config.width, 1);
  const Tensor keys = reshape(mask, {source.size(0), 1, 1, source.size(1)});
  const Tensor encoded = stack(scope / "encoder", take(tokens, source), {}, keys, config);
  const Tensor decoded = stack(scope / "decoder", take(tokens, ids), encoded, keys, config);
  return nn::linear(decoded * inverseRoot(config.width), tokens);
}

Family t5Family() {
  return define(
      {"t5"}, taskOf,
      {{"t5-tiny", {}},
       {"t5-small",
        {.layers = 6, .heads = 8, .width = 512, .vocab = 32128, .seq = 512, .targetSeq = 114}}});
}

} // namespace ingot::models
