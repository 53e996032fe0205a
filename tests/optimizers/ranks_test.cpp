#include "tests/optimizers/patterns.h"
#include "tests/ranks/launch.h"

namespace ingot::test {
namespace {

/// The averages, and so the weights of every step.
Weights trainedWith(const Muon& muon, const Sharding& sharding) {
  Trainer trainer = transformer(averaged(muon, {.decay = 0.5}), {.sharding = sharding}, 2);
  const Weights first = weightsOf(trainer);
  trainTransformer(trainer, 3, 2);
  Weights changes;
  trainer.withAveragedWeights([&] { changes = weightsOf(trainer); });
  for (auto& [path, values] : changes)
    values = difference(values, first.at(path));
  return changes;
}

TEST(OptimizerRanks, MuonKeepsItsBitsUnderZero) {
  if (ranOnRanks({2}))
    return;
  const Muon muon = {.rate = 0.02, .clip = 0.5};
  const Weights alone = trainedWith(muon, {});
  for (const int zero : {1, 3})
    EXPECT_TRUE(sameBits(trainedWith(muon, {.ranks = 2, .zero = zero}), alone)) << zero;
}

TEST(LongOptimizerRanks, MuonOrthogonalisesWholeMatricesUnderTensorParallelism) {
  if (ranOnRanks({2}))
    return;
  for (const Muon& muon : {kPlainMuon, Muon{.rate = 0.02}}) {
    const Weights alone = trainedWith(muon, {});
    const double bound = muon.precision == bf16 ? tolerance(bf16, {.roundings = 15})
                                                : tolerance(f32, {.roundings = 4096, .terms = 48});
    for (const auto& [path, change] : trainedWith(muon, {.ranks = 2, .tensorParallel = 2}))
      EXPECT_TRUE(near(change, alone.at(path), bound)) << path;
  }
}

TEST(LongOptimizerRanks, AShardedTableHasTheBitsOfOneRanksSparseUpdate) {
  if (ranOnRanks({2}))
    return;
  const auto trained = [](const Optimizer& optimizer, const Shape& shape,
                          const Sharding& sharding) {
    Trainer trainer = withWaves(recommender(optimizer, {.sharding = sharding}, shape), 1);
    for (int step = 0; step < 2; ++step)
      trainer.accumulate(Lookups(trainer, 4).batches);
    return weightsOf(trainer);
  };
  for (const Optimizer& optimizer :
       {Optimizer(SGD{.rate = 0.5, .clip = 0.01}), Optimizer(AdamW{.clip = 0.01, .lazy = true})})
    for (const auto& [shape, zero] : {std::pair{Shape{20000, 8}, 3}, {{1901, 70}, 1}})
      EXPECT_TRUE(sameBits(trained(optimizer, shape, {.ranks = 2, .zero = zero}),
                           trained(optimizer, shape, {})));
}

TEST(LongOptimizerRanks, AChunkedLossRunsOnASplitHead) {
  if (ranOnRanks({2}))
    return;
  const auto run = [](const Sharding& sharding) {
    Graph g;
    const Tensor x = g.root().parameter("x", {2, 1100, 8}, init::zeros());
    const Tensor z =
        nn::linear(g.root() / "head", x, 16383, {.split = TensorSplit{.padded = true}});
    g.minimize(crossEntropy(z, g.input("labels", i32, {2, 1100})) +
                   (0.01 * mean(square(logSumExp(z, -1)))),
               SGD{});
    Trainer trainer = withWaves(compile(g, {.sharding = sharding}), 1);
    trainer.step({{"labels", picks(0, 16383, 2200)}});
    return std::pair(trainer.gradient("head/weight"), trainer.program().plan().activationBytes);
  };
  const auto [whole, wholeBytes] = run({});
  const auto [split, splitBytes] = run({.ranks = 2, .tensorParallel = 2});
  EXPECT_TRUE(near(split, whole, tolerance(f32, {.roundings = 16, .terms = 16384})));
  EXPECT_LT(splitBytes, wholeBytes * 2);
}

} // namespace
} // namespace ingot::test
