// Tensor and sequence parallelism on real processes, against one rank.

#include "tests/ranks/launch.h"
#include "tests/support/device.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

constexpr int kMicroBatches = 4;
constexpr int64_t kVocabulary = 37;

Trainer trainerOf(const Graph& graph, const Sharding& sharding, DType precision = f32) {
  const CompileOptions options = onTestDevice({.precision = precision, .sharding = sharding});
  // The others then find the program in the cache.
  together([&] {
    if (thisRank() == 0)
      compile(graph, options);
  });
  return Trainer(compile(graph, options), {.seed = 7, .threads = 1});
}

Sharding tensorParallel(int size, bool sequence = false, int zero = 0) {
  return {.ranks = rankCount(), .zero = zero, .tensorParallel = size, .sequenceParallel = sequence};
}

/// A GPT with dropout, and a vocabulary that no number of ranks divides.
class GptRun {
public:
  explicit GptRun(int64_t layers, int steps) : steps_(steps) {
    const models::GptConfig config = {layers, 4, 32, kVocabulary, 8, 2, 0.1};
    const Tensor logits = models::gpt(graph_.root(), graph_.input("ids", i32, {2, 8}), config);
    // An epsilon near the gradients' rounding errors would turn those into whole updates.
    graph_.minimize(crossEntropy(logits, graph_.input("labels", i32, {2, 8})),
                    AdamW{.rate = 3e-3, .epsilon = 1e-4, .clip = 1});
  }

  struct Outcome {
    std::vector<float> losses, norms, weights;
  };

  Outcome train(const Sharding& sharding, DType precision) const {
    Trainer trainer = trainerOf(graph_, sharding, precision);
    Outcome outcome;
    for (int step = 0; step < steps_; ++step) {
      std::vector<std::vector<int32_t>> tokens;
      for (int i = trainer.dataRank(); i < kMicroBatches; i += trainer.program().dataRanks())
        tokens.push_back(tokensOf((step * kMicroBatches) + i));
      std::vector<Batch> batches;
      batches.reserve(tokens.size());
      for (const std::span<const int32_t> text : tokens)
        batches.push_back({{"ids", text.first(16)}, {"labels", text.last(16)}});
      const StepResult result = trainer.accumulate(batches);
      outcome.losses.push_back(result.loss);
      if (!result.skipped)
        outcome.norms.push_back(result.gradNorm);
    }
    for (const TensorInfo& parameter : trainer.program().parameters())
      std::ranges::copy(trainer.get(parameter.name), std::back_inserter(outcome.weights));
    return outcome;
  }

  void expectAsOnOneRank(std::initializer_list<Sharding> shardings, DType precision = f32) const {
    const double bound = precision == f32 ? 1e-4 : tolerance(precision);
    const Outcome expected = train({}, precision);
    ASSERT_FALSE(expected.norms.empty());
    for (const Sharding& sharding : shardings) {
      SCOPED_TRACE(testing::Message() << "tensor " << sharding.tensorParallel << ", sequence "
                                      << sharding.sequenceParallel << ", ZeRO " << sharding.zero);
      const Outcome actual = train(sharding, precision);
      for (int step = 0; step < steps_; ++step)
        EXPECT_NEAR(actual.losses[step], expected.losses[step], bound);
      EXPECT_LE(relativeError(actual.norms, expected.norms), bound);
      EXPECT_LE(relativeError(actual.weights, expected.weights), bound);
    }
  }

private:
  static std::vector<int32_t> tokensOf(int microBatch) {
    std::vector<int32_t> tokens(17);
    for (int i = 0; i < std::ssize(tokens); ++i)
      tokens[i] = static_cast<int32_t>(((microBatch * 11) + (i * i)) % kVocabulary);
    return tokens;
  }

  Graph graph_;
  int steps_;
};

TEST(TensorRanks, AGptTrainsAsOnOneRankWithSequenceParallelismAndZero3) {
  if (ranOnRanks({4}))
    return;
  GptRun(1, 10).expectAsOnOneRank({tensorParallel(2, true, 3)});
}

TEST(LongTensorRanks, AGptTrainsAsOnOneRankInEveryMix) {
  if (ranOnRanks({4, 8}))
    return;
  GptRun(2, 10).expectAsOnOneRank({tensorParallel(4), tensorParallel(4, true, 3),
                                   tensorParallel(2, false, 1), tensorParallel(2, true, 2),
                                   tensorParallel(2, false, 3)});
}

TEST(LongTensorRanks, AGptTrainsAsOnOneRankIn16Bits) {
  if (ranOnRanks({4}))
    return;
  const GptRun run(2, 10);
  run.expectAsOnOneRank({tensorParallel(4), tensorParallel(2, true, 3)}, bf16);
  run.expectAsOnOneRank({tensorParallel(4, true), tensorParallel(2, false, 2)}, f16);
}

/// Small enough for the simulated GPU, on which the build runs it too.
TEST(LongTensorRanks, ALayerTrainsAsOnOneRank) {
  if (ranOnRanks({2}))
    return;
  const GptRun run(1, 2);
  run.expectAsOnOneRank({tensorParallel(2)});
  run.expectAsOnOneRank({tensorParallel(2, true)}, bf16);
}

TEST(TensorRanks, PaddingGetsNoProbabilityAndNoGradient) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  const Tensor logits = nn::linear(g.root() / "head", g.input("x", f32, {1, 1}), 3,
                                   {.initStd = 0, .split = TensorSplit{.padded = true}});
  g.minimize(crossEntropy(logits, g.input("labels", i32, {1})), SGD{});
  Trainer trainer = trainerOf(g, tensorParallel(2));
  const StepResult result =
      trainer.step({{"x", std::vector{1.0F}}, {"labels", std::vector<int32_t>{2}}});
  EXPECT_NEAR(result.loss, std::log(3), tolerance(f32));
  const std::vector<double> gradient = {1.0 / 3, 1.0 / 3, -2.0 / 3};
  EXPECT_LE(relativeError(trainer.gradient("head/bias"), gradient), tolerance(f32));
  EXPECT_NEAR(result.gradNorm, std::sqrt(2) * norm(gradient), tolerance(f32));
}

TEST(TensorRanks, TheNormCountsAReplicatedGradientOnce) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  const Tensor replicated = g.root().parameter("replicated", {1}, init::zeros());
  const Tensor split = parallelize(g.root().parameter("split", {4}, init::zeros()));
  g.minimize(sum(3 * replicated) + sum(split * g.input("x", f32, {4})), SGD{.rate = 1, .clip = 1});
  Trainer trainer = trainerOf(g, tensorParallel(2));
  EXPECT_EQ(trainer.step({{"x", std::vector<float>(4, 2)}}).gradNorm, 5);
  EXPECT_LE(relativeError(trainer.get("split"), std::vector(4, -0.4)), tolerance(f32, {4}));
}

TEST(TensorRanks, AttentionDropsWhatItWouldOnOneRank) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  const Tensor x = parallelize(g.root().parameter("x", {2, 4, 4, 4}, init::ones()), {.axis = 2});
  const Tensor keys = stopGradient(x);
  const Tensor y = attention(g.root() / "scores", keys, keys, x, {.dropout = 0.5});
  g.minimize(sum(y * g.input("weight", f32, {1})), SGD{});
  auto gradient = [&](const Sharding& sharding) {
    Trainer trainer = trainerOf(g, sharding);
    trainer.step({{"weight", std::vector{1.0F}}});
    return trainer.gradient("x");
  };
  const std::vector<float> expected = gradient({});
  EXPECT_GT(std::set(expected.begin(), expected.end()).size(), 2U);
  EXPECT_EQ(gradient(tensorParallel(2)), expected);
}

TEST(TensorRanks, MasksDifferBetweenMicroBatchesAndAreThoseOfOneRank) {
  if (ranOnRanks({4}))
    return;
  constexpr int64_t kSize = 64;
  Graph g;
  const Tensor weight = parallelize(g.root().parameter("weight", {kSize}, init::ones()));
  g.minimize(sum(nn::dropout(g.root() / "dropout", weight, 0.5) * g.input("x", f32, {kSize})),
             SGD{});
  // Each element of the gradient is bit 0 of the first mask and bit 1 of the second.
  const std::vector<float> ones(kSize, 1);
  const std::vector<float> twos(kSize, 2);
  const std::array<Batch, 2> batches = {Batch{{"x", ones}}, Batch{{"x", twos}}};
  Trainer one = trainerOf(g, {});
  one.accumulate(batches);
  Trainer several = trainerOf(g, tensorParallel(2));
  several.step(batches.at(several.dataRank()));
  const std::vector<float> masks = several.gradient("weight");
  EXPECT_EQ(masks, one.gradient("weight"));
  EXPECT_EQ(std::set(masks.begin(), masks.end()), (std::set<float>{0, 1, 2, 3}));
}

} // namespace
} // namespace ingot::test
