// The inputs and models of fixtures/make_optimizer_reference.py.
#pragma once

#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <ingot/ingot.h>

#include <cmath>
#include <deque>
#include <map>

namespace ingot::test {

inline constexpr int kSteps = 4;

inline Values waves(int seed, double scale, int64_t count) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] =
        static_cast<float>(scale * std::sin(seed + (0.37 * static_cast<double>(i * i % 1009)) +
                                            (0.01 * static_cast<double>(i))));
  return values;
}

inline std::vector<int32_t> picks(int64_t seed, int64_t limit, int64_t count) {
  std::vector<int32_t> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<int32_t>(((i * i * 31) + (i * 7) + (seed * 13)) % limit);
  return values;
}

using Weights = std::map<std::string, Values>;

inline Weights weightsOf(const Trainer& trainer) {
  Weights weights;
  for (const TensorInfo& parameter : trainer.program().parameters())
    weights[parameter.name] = trainer.get(parameter.name);
  return weights;
}

/// Each parameter's seed is its place in the order of the paths.
inline Trainer withWaves(const Program& program, double scale) {
  Trainer trainer(program);
  int seed = 0;
  for (const auto& [path, values] : weightsOf(trainer))
    trainer.set(path, waves(seed++, scale, std::ssize(values)));
  return trainer;
}

inline testing::AssertionResult sameBits(const Weights& a, const Weights& b) {
  for (const auto& [path, values] : a)
    if (values.size() != b.at(path).size() ||
        std::memcmp(values.data(), b.at(path).data(), values.size() * sizeof(float)) != 0)
      return testing::AssertionFailure()
             << path << " differs by " << relativeError(values, b.at(path));
  return testing::AssertionSuccess();
}

inline Values difference(Values a, const Values& b) {
  for (size_t i = 0; i < a.size(); ++i)
    a[i] -= b[i];
  return a;
}

/// One layer with grouped queries, between an embedding and a head.
inline Trainer transformer(const Optimizer& optimizer, const CompileOptions& options = {},
                           int64_t kvHeads = 1) {
  Graph g;
  const Scope s = g.root();
  Tensor h = nn::embedding(s / "embedding", g.input("ids", i32, {8, 6}), 11, 8);
  h += nn::selfAttention(s / "attn", h,
                         {.heads = 2, .kvHeads = kvHeads, .causal = true, .linearBias = false});
  h += nn::linear(s / "down", tanh(nn::linear(s / "up", h, 24)), 8);
  const Tensor logits = nn::linear(s / "head", h, 11, {.bias = false});
  g.minimize(crossEntropy(logits, g.input("labels", i32, {8, 6})), optimizer);
  return withWaves(compile(g, onTestDevice(options)), 0.4);
}

/// Steps of so many micro-batches on all data ranks together.
inline void trainTransformer(Trainer& trainer, int steps, int microBatches = 1) {
  for (int step = 0; step < steps; ++step) {
    std::deque<std::vector<int32_t>> arrays;
    std::vector<Batch> batches;
    for (int i = trainer.dataRank(); i < microBatches; i += trainer.program().dataRanks()) {
      const int64_t seed = (trainer.stepsRun() * microBatches) + i;
      const auto& ids = arrays.emplace_back(picks(seed, 11, 48));
      const auto& labels = arrays.emplace_back(picks(seed + 5, 11, 48));
      batches.push_back({{"ids", ids}, {"labels", labels}});
    }
    trainer.accumulate(batches);
  }
}

/// The fixture's case f32.
inline const Muon kPlainMuon = {.rate = 0.02,
                                .momentum = 0.9,
                                .nesterov = false,
                                .clip = 0.5,
                                .scale = MuonScale::original,
                                .precision = f32,
                                .adamWRateScale = 0.5};

/// A table that is looked up twice, below a dense layer.
inline Program recommender(const Optimizer& optimizer, const CompileOptions& options = {},
                           const Shape& shape = {20000, 8}) {
  Graph g;
  const Tensor ids = g.input("ids", i32, {48});
  const Tensor first = nn::embedding(g.root() / "table", slice(ids, 0, 0, 24), shape[0], shape[1]);
  const Tensor second = take(g.parameter("table/weight"), slice(ids, 0, 24, 48));
  g.minimize(mean(square(nn::linear(g.root() / "dense", first * tanh(second), 3) - 1)), optimizer);
  return compile(g, onTestDevice(options));
}

/// Lookups that repeat within and between micro-batches, and reach the table's last row.
struct Lookups {
  Lookups(const Trainer& trainer, int microBatches) {
    const int64_t rows = trainer.program().parameters().back().shape[0];
    for (int i = trainer.dataRank(); i < microBatches; i += trainer.program().dataRanks()) {
      std::vector<int32_t>& own = ids.emplace_back(picks((trainer.stepsRun() * 7) + i, 97, 48));
      for (int32_t& id : own)
        id = static_cast<int32_t>(rows - 1 - (id * (rows / 97)));
      batches.push_back({{"ids", own}});
    }
  }

  std::deque<std::vector<int32_t>> ids;
  std::vector<Batch> batches;
};

} // namespace ingot::test
