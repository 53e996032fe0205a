#include "models/family/family.h"

#include <ingot/embedding_bag.h>
#include <ingot/models/dlrm.h>

namespace ingot::models {
namespace {

constexpr int32_t kNoId = -1;

/// The last layer has no activation.
Tensor tower(const Scope& scope, Tensor x, int64_t hidden, int64_t outputs) {
  x = relu(nn::linear(scope / 0, x, hidden));
  x = relu(nn::linear(scope / 1, x, hidden / 2));
  return nn::linear(scope / 2, x, outputs);
}

/// [batch, vectors, width] -> [batch, pairs]: the dot product of each two.
Tensor interact(const Scope& scope, const Tensor& vectors) {
  const int64_t count = vectors.size(1);
  std::vector<int32_t> pairs;
  for (int64_t i = 1; i < count; ++i) {
    for (int64_t j = 0; j < i; ++j)
      pairs.push_back(static_cast<int32_t>((i * count) + j));
  }
  const Tensor products = reshape(matmul(vectors, transpose(vectors)), {-1, count * count});
  return transpose(take(transpose(products), scope.constant({std::ssize(pairs)}, pairs)));
}

Task taskOf(Inputs& in, const DlrmConfig& config) {
  const int64_t batch = config.batch;
  const Tensor logits =
      dlrm(in.root(), in.reals("dense", {batch, config.features}),
           in.integers("ids", {batch, config.tables, config.bag}, config.rows, kNoId), config,
           kOwnLines);
  const Tensor clicks = in.flags("clicks", {batch});
  return {logits, weightedMean(softplus(where(clicks, -logits, logits)), in.sampleWeights(batch))};
}

} // namespace

Tensor dlrm(const Scope& scope, const Tensor& dense, const Tensor& ids, const DlrmConfig& config,
            Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  needInput(site, "dlrm's dense features", dense, f32, {kAnySize, config.features});
  const int64_t batch = dense.size(0);
  needInput(site, "dlrm's ids", ids, i32, {batch, config.tables, kAnySize});

  const Tensor bottom = relu(tower(scope / "bottom", dense, config.hidden, config.width));
  std::vector<Tensor> vectors = {reshape(bottom, {batch, 1, config.width})};
  // The standard deviation of the paper's initialisation, uniform in +-1 / sqrt(rows).
  const double initStd = 1 / std::sqrt(3 * static_cast<double>(config.rows));
  for (int64_t table = 0; table < config.tables; ++table)
    vectors.push_back(nn::embeddingBag(
        scope / "table" / table, slice(ids, 1, table, table + 1), config.rows, config.width,
        {.mode = nn::BagMode::sum, .padding = kNoId, .initStd = initStd}));
  const Tensor features = concat({bottom, interact(scope, concat(vectors, 1))}, 1);
  return reshape(tower(scope / "top", features, config.hidden, 1), {batch});
}

Family dlrmFamily() { return define({"dlrm"}, taskOf, {{"dlrm-tiny", {}}}); }

} // namespace ingot::models
