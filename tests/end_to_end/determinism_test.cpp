// The same bits under any plan, and the random numbers that make it possible.
#include "tests/support/probe.h"

#include <algorithm>

namespace ingot::test {
namespace {

// Odd sizes, each above a tile, so that threads split the work and tiles have remainders.
constexpr models::GptConfig kConfig{
    .layers = 2, .heads = 3, .width = 72, .vocab = 301, .seq = 137, .batch = 3, .dropout = 0.1};
const Shape kTokenShape{kConfig.batch, kConfig.seq};

void addLoss(Graph& g, const Tensor& logits) {
  g.minimize(crossEntropy(logits, g.input("labels", i32, kTokenShape)), AdamW{.clip = 0.5});
}

/// The losses and norms of three steps of two micro-batches, and then the weights.
Values trainBriefly(const Program& program, int threads) {
  Trainer trainer(program, {.seed = 7, .threads = threads});
  Values history;
  const auto record = [&](const StepReport& report) {
    EXPECT_FALSE(report.skipped);
    history.insert(history.end(), {report.loss, report.gradNorm});
  };
  train(trainer, RandomTokens(program, kConfig.vocab),
        {.steps = 3, .microBatches = 2, .onStep = record});
  const Values weights = allWeights(trainer);
  history.insert(history.end(), weights.begin(), weights.end());
  return history;
}

void expectSameBitsOnAnyThreadsAndUnfused(DType precision) {
  Graph g;
  addLoss(g, models::gpt(g.root(), g.input("ids", i32, kTokenShape), kConfig));
  const Program fused = compile(g, {.precision = precision});
  const Program unfused = compile(g, {.precision = precision, .fusion = false});
  ASSERT_GT(unfused.plan().launches, fused.plan().launches);

  const Values expected = trainBriefly(fused, 1);
  EXPECT_TRUE(sameBits(trainBriefly(fused, 2), expected));
  EXPECT_TRUE(sameBits(trainBriefly(fused, 3), expected));
  EXPECT_TRUE(sameBits(trainBriefly(unfused, 3), expected));
}

TEST(SameBits, OnAnyThreadsAndWithFusionOffInF32) { expectSameBitsOnAnyThreadsAndUnfused(f32); }
TEST(SameBits, OnAnyThreadsAndWithFusionOffInBf16) { expectSameBitsOnAnyThreadsAndUnfused(bf16); }

/// With `regions`, two whole layers are recomputed, and the norms of the last.
Program compileInternLm(bool regions) {
  Graph g;
  Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, kTokenShape), kConfig.vocab,
                           kConfig.width);
  for (int64_t i = 0; i < 3; ++i) {
    const auto layer = [&] {
      return nn::internLmLayer(g.root() / "layer" / i, x,
                               {.heads = kConfig.heads,
                                .layer = i,
                                .dropout = 0.1,
                                .attentionDropout = 0.1,
                                .fp32Norm1 = true,
                                .recomputeNorms = regions});
    };
    x = regions && i < 2 ? recompute(layer) : layer();
  }
  addLoss(g, nn::linear(g.root() / "head", x, kConfig.vocab));
  return compile(g, {.precision = f16});
}

TEST(SameBits, WithRecomputeInF16WhichLowersThePeak) {
  const Program kept = compileInternLm(false);
  const Program recomputed = compileInternLm(true);
  const Values expected = trainBriefly(kept, 1);
  EXPECT_TRUE(sameBits(trainBriefly(recomputed, 2), expected));
  EXPECT_TRUE(sameBits(trainBriefly(recomputed, 3), expected));
  EXPECT_LT(recomputed.plan().peakBytes, kept.plan().peakBytes);
  EXPECT_GT(recomputed.plan().flops, kept.plan().flops);
}

TEST(SameBits, WhenBranchesAreBuiltInAnotherOrder) {
  const auto build = [](const std::vector<int>& order) {
    Graph g;
    const Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, kTokenShape),
                                   kConfig.vocab, kConfig.width);
    // Three branches add three gradients into x, and a sum of three depends on its order.
    std::vector<Tensor> branches(order.size());
    for (const int i : order) {
      const Scope scope = g.root() / "branch" / i;
      branches[i] = nn::dropout(scope / "dropout", nn::linear(scope, x, kConfig.vocab), 0.5);
    }
    addLoss(g, branches[0] + branches[1] * branches[2]);
    return compile(g);
  };
  EXPECT_TRUE(sameBits(trainBriefly(build({0, 1, 2}), 2), trainBriefly(build({2, 0, 1}), 2)));
}

constexpr int64_t kElements = 10'000;

/// Two dropouts of the same ones; "y" is recomputed for the backward pass.
Program compileDropouts(double probability) {
  Graph g;
  const Tensor x = g.root().parameter("x", {kElements}, init::ones());
  const Tensor y = recompute([&] { return nn::dropout(g.root() / "y", x, probability); });
  g.output("y", y);
  g.output("other", nn::dropout(g.root() / "other", x, probability));
  g.minimize(sum(y), SGD{.rate = 0}, {.outputs = {"y", "other"}});
  return compile(g);
}

TEST(Dropout, BackwardUsesTheMaskOfForwardAndEvaluationNone) {
  Trainer trainer(compileDropouts(0.75));
  trainer.step({});
  const Values y = trainer.output("y");
  EXPECT_TRUE(sameBits(trainer.gradient("x"), y));

  const int64_t kept = std::ranges::count(y, 4.0F);
  EXPECT_EQ(std::ranges::count(y, 0.0F), kElements - kept);
  EXPECT_NEAR(static_cast<double>(kept) / kElements, 0.25, samplingTolerance(0.44, kElements));
  EXPECT_EQ(trainer.predict({})["y"], Values(kElements, 1));
  EXPECT_EQ(trainer.evaluate({}).loss, kElements);
}

TEST(Dropout, MasksAreIndependentAcrossPathsStepsMicroBatchesAndSeeds) {
  const Program program = compileDropouts(0.5);
  const auto mask = [&](const char* name, uint64_t seed, int steps, int microBatches) {
    Trainer trainer(program, {.seed = seed});
    for (int step = 0; step < steps; ++step)
      trainer.accumulate(std::vector<Batch>(microBatches));
    return trainer.output(name);
  };
  const Values first = mask("y", 1, 1, 1);
  const auto agreement = [&](const Values& other) {
    double same = 0;
    for (size_t i = 0; i < first.size(); ++i)
      same += first[i] == other[i] ? 1 : 0;
    return same / kElements;
  };
  const double bound = samplingTolerance(0.5, kElements);
  EXPECT_EQ(agreement(mask("y", 1, 1, 1)), 1);
  EXPECT_NEAR(agreement(mask("other", 1, 1, 1)), 0.5, bound);
  EXPECT_NEAR(agreement(mask("y", 1, 2, 1)), 0.5, bound);
  EXPECT_NEAR(agreement(mask("y", 1, 1, 2)), 0.5, bound);
  EXPECT_NEAR(agreement(mask("y", 2, 1, 1)), 0.5, bound);
  EXPECT_NEAR(agreement(mask("y", 1 + (uint64_t{1} << 32U), 1, 1)), 0.5, bound);
}

TEST(Dropout, InAttentionScalesWhatItKeepsAndBackwardUsesTheSameMask) {
  // With equal scores and the identity for values, the output is the dropped probabilities.
  constexpr int64_t kTime = 128;
  Probe probe;
  const Tensor zeros = probe.root().full({1, kTime, 1, 4}, 0);
  const Tensor identity = oneHot(probe.root(), probe.root().iota(kTime), kTime);
  const Tensor gains = probe.variable("gains", {kTime, 1}, Values(kTime, 1));
  const Tensor values = reshape(identity * gains, {1, kTime, 1, kTime});
  probe.watch("y", attention(probe.root() / "attn", zeros, zeros, values, {.dropout = 0.5}));
  probe.run();

  const Values y = probe.value("y");
  const int64_t kept = std::ranges::count(y, 2.0F / kTime);
  EXPECT_EQ(std::ranges::count(y, 0.0F), kTime * kTime - kept);
  EXPECT_NEAR(static_cast<double>(kept) / y.size(), 0.5, samplingTolerance(0.5, y.size()));
  Doubles columnSums(kTime);
  for (size_t i = 0; i < y.size(); ++i)
    columnSums[i % kTime] += y[i];
  EXPECT_TRUE(near(probe.gradient("gains"), columnSums, tolerance(f32, {4, kTime})));
  EXPECT_EQ(probe.trainer().predict({})["y"], Values(y.size(), 1.0F / kTime));
}

} // namespace
} // namespace ingot::test
