// Data parallelism and ZeRO on real processes, beside the same model on one rank.

#include "runtime/program/reader.h"
#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"
#include "tests/support/probe.h"

#include <fmt/format.h>
#include <ingot/vision.h>

#include <cmath>
#include <limits>

namespace ingot::test {
namespace {

constexpr int kMicroBatches = 4;
constexpr int kVocabulary = 37;

Sharding zeroStage(int stage) { return {.ranks = rankCount(), .zero = stage}; }

/// Its sizes leave most shards padded, and it has a layer that nothing uses.
Graph smallGpt() {
  const models::GptConfig config = {
      .layers = 2, .heads = 2, .width = 20, .vocab = kVocabulary, .seq = 7, .dropout = 0.2};
  Graph g;
  const Tensor logits = models::gpt(g.root(), g.input("ids", i32, {3, 7}), config);
  nn::linear(g.root() / "unused", logits, 5);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {3, 7})),
             AdamW{.rate = 0.01, .clip = 0.5});
  return g;
}

/// Each step's loss, norm and scale, and then the weights.
Values historyOf(const Program& program, int microBatches = kMicroBatches) {
  Trainer trainer(program, {.seed = 3, .threads = 1});
  Values history;
  train(trainer, RandomTokens(program, kVocabulary),
        {.steps = 3, .microBatches = microBatches, .onStep = [&](const StepReport& step) {
           history.insert(history.end(), {step.loss, step.gradNorm, step.lossScale});
         }});
  const Values weights = allWeights(trainer);
  history.insert(history.end(), weights.begin(), weights.end());
  return history;
}

void expectBitsOfOneRank(DType precision, std::initializer_list<int> stages,
                         std::initializer_list<Recompute> levels) {
  const Graph graph = smallGpt();
  const Values alone = historyOf(compileOnce(graph, {.precision = precision}));
  for (const int stage : stages) {
    for (const Recompute level : levels) {
      CompileOptions options = {.precision = precision, .sharding = zeroStage(stage)};
      options.recompute = level;
      options.sharding.bucketBytes = 4_KiB;
      EXPECT_TRUE(historyOf(compileOnce(graph, options)) == alone) << fmt::format(
          "{} at stage {}, recompute {}", toString(precision), stage, static_cast<int>(level));
    }
  }
}

TEST(Zero, TwoRanksHaveTheBitsOfOneInF32) {
  if (!ranOnRanks({2}))
    expectBitsOfOneRank(f32, {0, 2}, {Recompute::none});
}

TEST(Zero, FourRanksHaveTheBitsOfOneInF16WithRecompute) {
  if (!ranOnRanks({4}))
    expectBitsOfOneRank(f16, {3}, {Recompute::full});
}

TEST(LongZero, EveryStageHasTheBitsOfOneRank) {
  if (ranOnRanks({2, 4}))
    return;
  for (const DType precision : {f32, f16})
    expectBitsOfOneRank(precision, {0, 1, 2, 3}, {Recompute::none, Recompute::full});
}

/// Visits the routes of a program's ordered sums, and gives the program that results.
Program withRoutes(const Program& program, const std::function<void(format::OrderT&)>& visit) {
  format::ProgramT tables;
  rootOf(program).UnPackTo(&tables);
  for (const auto& entry : tables.entries)
    for (const auto& command : entry->commands)
      if (auto* collective = command->action.AsCollective(); collective && collective->order)
        visit(*collective->order);
  return packed(tables);
}

/// Each rank takes two micro-batches, so that the second round's sums have a start. Between nodes
/// of two ranks the compiler sends straight to the owners, so the test reroutes those sums.
void expectBitsOfOneRankOnNodes(const Graph& graph, int node, std::initializer_list<int> stages) {
  const int microBatches = 2 * rankCount();
  const Values alone = historyOf(compileOnce(graph), microBatches);
  for (const int stage : stages) {
    Sharding sharding = zeroStage(stage);
    sharding.ranksPerNode = node;
    int sums = 0;
    const Program program =
        withRoutes(compileOnce(graph, {.sharding = sharding}), [&](format::OrderT& order) {
          ++sums;
          EXPECT_EQ(order.node_size, node > 2 ? node : rankCount());
          order.node_size = node;
        });
    EXPECT_GT(sums, 0);
    EXPECT_TRUE(historyOf(program, microBatches) == alone)
        << fmt::format("nodes of {} at stage {}", node, stage);
  }
}

/// Few kernels, for six processes on a simulated GPU.
Graph bigram() {
  Graph g;
  const Tensor table = g.root().parameter("table", {kVocabulary, 12}, init::normal(1));
  const Tensor logits =
      nn::linear(g.root() / "head", take(table, g.input("ids", i32, {3, 7})), kVocabulary);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {3, 7})), SGD{.rate = 0.5});
  return g;
}

TEST(Nodes, TwoOfThreeRanksHaveTheBitsOfOne) {
  if (!ranOnRanks({6}))
    expectBitsOfOneRankOnNodes(bigram(), 3, {3});
}

TEST(LongNodes, EveryStageHasTheBitsOfOneRank) {
  if (ranOnRanks({4, 6}))
    return;
  for (const int node : {2, 3})
    if (rankCount() % node == 0)
      expectBitsOfOneRankOnNodes(isOnGpu() ? bigram() : smallGpt(), node, {0, 1, 2, 3});
}

TEST(DataParallel, ASumOfNegativeZerosKeepsItsSign) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  g.minimize(sum(g.root().parameter("w", {2}, init::ones()) * g.input("x", f32, {2})), SGD{});
  Trainer trainer(compileOnce(g, {.sharding = zeroStage(2)}));
  trainer.step({{"x", Values{-0.0F, 0.0F}}});
  const Values gradient = trainer.gradient("w");
  EXPECT_TRUE(std::signbit(gradient[0]) && !std::signbit(gradient[1]));
}

TEST(LongZero, AConvolutionalNetAndItsRunningStatisticsHaveTheBitsOfOneRank) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  Tensor x = g.input("x", f32, {2, 6, 3});
  for (const int layer : {0, 1}) {
    const Scope s = g.root() / layer;
    x = relu(nn::batchNorm(s / "norm", nn::conv(s / "conv", x, 5, {.stride = 2, .padding = 1})));
  }
  g.minimize(mean(square(globalMaxPool(x))), AdamW{.rate = 0.01});
  const auto history = [&](const Sharding& sharding) {
    Trainer trainer(compileOnce(g, {.precision = bf16, .sharding = sharding}));
    std::vector<Values> inputs;
    for (int own = trainer.dataRank(); own < kMicroBatches; own += sharding.ranks)
      inputs.push_back(randomValues(36, own));
    std::vector<Batch> batches;
    batches.reserve(inputs.size());
    for (const Values& input : inputs)
      batches.push_back({{"x", input}});
    trainer.accumulate(batches);
    trainer.accumulate(batches);
    return std::vector{allWeights(trainer), trainer.get("0/norm/running_mean"),
                       trainer.get("1/norm/running_variance")};
  };
  const auto alone = history({});
  for (const int stage : {0, 3})
    EXPECT_EQ(history(zeroStage(stage)), alone) << "at stage " << stage;
}

TEST(Zero, AParameterSmallerThanTheRanksTrainsAndIsClippedByItsWholeNorm) {
  if (ranOnRanks({2, 4}))
    return;
  Graph g;
  const Tensor weight = g.root().parameter("weight", {2}, init::zeros());
  g.minimize(sum(weight * g.input("x", f32, {2})), SGD{.rate = 1, .clip = 1e9});
  // The mean over the ranks is [3, 4].
  const Values own = thisRank() % 2 == 0 ? Values{2, 8} : Values{4, 0};
  for (const Reduction reduction : {Reduction::ordered, Reduction::native}) {
    for (const int stage : {1, 3}) {
      Trainer trainer(compileOnce(
          g, {.sharding = {.ranks = rankCount(), .zero = stage, .reduction = reduction}}));
      trainer.set("weight", Values{10, 20});
      EXPECT_EQ(trainer.step({{"x", own}}).gradNorm, 5);
      EXPECT_EQ(trainer.gradient("weight"), (Values{3, 4}));
      EXPECT_EQ(trainer.get("weight"), (Values{7, 16}));
    }
  }
}

TEST(DataParallel, TheLossIsAMeanOverTheTargetsOfAllRanks) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  const Tensor losses = g.input("losses", f32, {100}) * g.root().parameter("one", {}, init::ones());
  g.minimize(weightedMean(losses, g.input("counted", f32, {100})), SGD{.rate = 0});
  Trainer trainer(compileOnce(g, {.sharding = zeroStage(0)}));
  Values counted(100, 1);
  if (thisRank() == 0)
    std::fill(counted.begin() + 10, counted.end(), 0);
  const Values own(100, thisRank() == 0 ? 1 : 2);
  EXPECT_FLOAT_EQ(trainer.step({{"losses", own}, {"counted", counted}}).loss, 210.0F / 110);
}

TEST(DataParallel, TheLossScaleFollowsTheOverflowsOfAllRanks) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  g.minimize(sum(nn::linear(g.root(), g.input("x", f32, {2, 2}), 2)), SGD{.rate = 1});
  const auto scalesOf = [](Trainer& trainer, const Values& x) {
    trainer.setHyperparameter("scale_interval", 1);
    Doubles scales;
    for (int step = 0; step < 4; ++step) {
      trainer.step({{"x", x}});
      scales.push_back(trainer.hyperparameter("loss_scale"));
    }
    return scales;
  };
  const Values ones(4, 1);
  Trainer half(compileOnce(g, {.precision = f16, .sharding = zeroStage(3)}));
  EXPECT_EQ(scalesOf(half, ones), (Doubles{32768, 65536, 32768, 65536}));

  Trainer full(compileOnce(g, {.lossScaling = true, .sharding = zeroStage(2)}));
  full.setHyperparameter("loss_scale", 2);
  EXPECT_EQ(scalesOf(full, ones), (Doubles{4, 8, 16, 32}));
  const Values before = allWeights(full);
  const Values infinite(4, std::numeric_limits<float>::infinity());
  EXPECT_EQ(scalesOf(full, thisRank() == 0 ? infinite : ones), (Doubles{16, 8, 4, 2}));
  EXPECT_EQ(allWeights(full), before);
}

TEST(DataParallel, AnF16LayerWithAnFp32NormTrainsOnEightRanksAndTheirBuffersAgree) {
  if (ranOnRanks({8}))
    return;
  Graph g;
  const Tensor y =
      nn::internLmLayer(g.root(), g.input("x", f32, {1, 1, 16}),
                        {.heads = 2, .mlpRatio = 2, .epsilon = 1e-5, .fp32Norm1 = true});
  g.output("y", y);
  g.minimize(mean(y), AdamW{}).assign(g.root().state("mean", g.root().full({}, 0)), mean(y));
  std::vector<Values> inputs(rankCount());
  std::vector<Batch> all(rankCount());
  for (int rank = 0; rank < rankCount(); ++rank) {
    inputs[rank] = randomValues(16, rank);
    all[rank] = {{"x", inputs[rank]}};
  }

  Trainer alone(compileOnce(g, {.precision = f16}), {.threads = 1});
  Trainer shared(compileOnce(g, {.precision = f16, .sharding = zeroStage(1)}));
  EXPECT_FALSE(alone.accumulate(all).skipped);
  EXPECT_FALSE(shared.step(all[thisRank()]).skipped);
  EXPECT_EQ(shared.get("mean"), alone.get("mean"));
  EXPECT_EQ(allWeights(shared), allWeights(alone));
  EXPECT_EQ(shared.predict(all[thisRank()]), alone.predict(all[thisRank()]));
}

} // namespace
} // namespace ingot::test
