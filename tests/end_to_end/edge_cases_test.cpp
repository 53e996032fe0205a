// Losses, attention and indexing where counts are uneven or zero, or an index is out of range.
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

namespace ingot::test {
namespace {

/// The first `count` of `rows` labels are 0, and the others are ignored.
Ids someLabels(int64_t rows, int64_t count) {
  Ids labels(rows, kIgnoredLabel);
  std::fill_n(labels.begin(), count, 0);
  return labels;
}

/// Two classes: the logits are 0 and "x", by way of a linear layer, so the fused loss is used.
Trainer binaryClassifier(int64_t rows, DType precision = f32) {
  Graph g;
  const Tensor weight = g.root().parameter("weight", {2, 1}, startAt({0, 1}));
  const Tensor bias = g.root().parameter("bias", {2}, init::zeros());
  const Tensor logits = nn::linear(g.input("x", f32, {rows, 1}), weight, bias);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {rows})), AdamW{.rate = 0});
  return Trainer(compile(g, {.precision = precision}));
}

TEST(Loss, IsAMeanOverTheTargetsOfTheWholeStep) {
  Trainer trainer = binaryClassifier(100);
  const Values lossOne(100, std::log(std::expm1(1.0F)));
  const Values lossTwo(100, std::log(std::expm1(2.0F)));
  const Ids ten = someLabels(100, 10);
  const Ids hundred = someLabels(100, 100);
  const Ids none = someLabels(100, 0);
  std::vector<Batch> step{{{"x", lossOne}, {"labels", ten}}, {{"x", lossTwo}, {"labels", hundred}}};

  const double bound = tolerance(f32, {.roundings = 8, .terms = 110});
  const double slope = (10 * (1 - std::exp(-1)) + 100 * (1 - std::exp(-2))) / 110;
  EXPECT_TRUE(near({trainer.accumulate(step).loss}, {210.0 / 110}, bound));
  EXPECT_TRUE(near(trainer.gradient("bias"), {-slope, slope}, bound));
  EXPECT_EQ(trainer.evaluate(step[0]).count, 10);

  step.insert(step.begin(), {{"x", lossTwo}, {"labels", none}});
  EXPECT_TRUE(near({trainer.accumulate(step).loss}, {210.0 / 110}, bound));
  EXPECT_TRUE(near(trainer.gradient("bias"), {-slope, slope}, bound));
}

TEST(Loss, OfAStepWithoutTargetsIsZeroAndSoAreItsGradients) {
  for (const DType precision : {f32, f16}) {
    Trainer trainer = binaryClassifier(3, precision);
    const Values x{1, 2, 3};
    const Ids none = someLabels(3, 0);
    trainer.step({{"x", x}, {"labels", someLabels(3, 3)}});
    const StepResult result = trainer.step({{"x", x}, {"labels", none}});
    EXPECT_EQ(result.loss, 0);
    EXPECT_EQ(result.gradNorm, 0);
    EXPECT_FALSE(result.skipped);
    EXPECT_EQ(trainer.gradient("weight"), Values(2, 0));
    EXPECT_EQ(trainer.evaluate({{"x", x}, {"labels", none}}).loss, 0);
  }
}

TEST(Loss, WithTokenWeightsZeroAndOneHasTheSecondTokensGradient) {
  Graph g;
  const Tensor x = g.root().parameter("x", {2, 2}, startAt({5, 7, 1, 2}));
  const Tensor logits = nn::linear(x, g.root().parameter("head", {3, 2}, init::zeros()));
  g.minimize(crossEntropy(logits, g.root().constant({2}, Ids{0, 2}),
                          {.weights = g.input("weights", f32, {2})}),
             SGD{});
  Trainer trainer(compile(g));

  // Three equal classes: whatever pads the vocabulary to a tile has no probability.
  const double bound = tolerance(f32, {.roundings = 8});
  EXPECT_TRUE(near({trainer.step({{"weights", Values{0, 1}}}).loss}, {std::log(3)}, bound));
  EXPECT_TRUE(near(trainer.gradient("head"),
                   {1.0 / 3, 2.0 / 3, 1.0 / 3, 2.0 / 3, -2.0 / 3, -4.0 / 3}, bound));
}

TEST(Loss, CanIgnoreALabelInsideTheVocabulary) {
  Graph g;
  const Tensor logits = g.root().parameter("logits", {2, 2}, startAt({0, 0, 50, 0}));
  g.minimize(crossEntropy(logits, g.root().constant({2}, Ids{0, 1}), {.ignored = 1}), SGD{});
  Trainer trainer(compile(g));
  const double bound = tolerance(f32, {.roundings = 8});
  EXPECT_TRUE(near({trainer.step({}).loss}, {std::log(2)}, bound));
  EXPECT_TRUE(near(trainer.gradient("logits"), {-0.5, 0.5, 0, 0}, bound));
}

TEST(Loss, OfAValidationCoversSamplesThatFillNoBatch) {
  Graph g;
  const Tensor y = g.input("x", f32, {4, 1}) * g.root().parameter("weight", {1}, init::ones());
  g.minimize(mean(y), SGD{.rate = 0});
  const Program program = compile(g);
  Trainer trainer(program);
  for (const Values& x :
       {Values{1, 2, 4, 8, 16, 32, 64}, Values{1, 2, 4, 8, 16, 32, 64, 128, 256, 512}}) {
    const Validation result = validate(trainer, MemoryData({{"x", x}}, program));
    EXPECT_EQ(result.tokens, x.size());
    EXPECT_DOUBLE_EQ(result.loss, ((2.0 * x.back()) - 1) / x.size());
  }
}

TEST(Loss, ThatDoesNotCountItsTargetsIsValidatedWithoutPadding) {
  Graph g;
  const Tensor table = g.root().parameter("table", {256, 256}, init::normal(1));
  const Tensor logits = take(table, g.input("ids", i32, {4, 2}));
  const Tensor labels = g.input("labels", i32, {4, 2});
  g.minimize(crossEntropy(logits, labels), SGD{});
  g.minimize(mean(crossEntropyPerLabel(logits, labels)), SGD{}, {.name = "plain"});
  const Program program = compile(g);
  Trainer trainer(program);
  const ScratchFolder folder;
  for (const char* text : {"3 whole", "5 different"}) {
    std::ofstream(folder.path() / "text.txt") << text;
    const TextData data = TextData(folder.path() / "text.txt", program).inOrder();
    const Validation counted = validate(trainer, data);
    const Validation plain = validate(trainer, data, {.step = "plain"});
    EXPECT_EQ(plain.tokens, counted.tokens);
    EXPECT_NEAR(plain.loss, counted.loss, 1e-5);
  }
}

TEST(Loss, OverALastPartialBatchIsThatOfItsSamplesAlone) {
  Graph g;
  const Tensor y = g.input("x", f32, {2, 1}) * g.root().parameter("weight", {2}, init::ones());
  const Tensor target = g.input("target", f32, {2, 2});
  const Tensor mask = g.input("mask", f32, {2});
  g.minimize(mse(y, target, {.weights = mask}), SGD{.rate = 0});
  g.minimize(weightedMean(abs(y - target), mask), SGD{.rate = 0}, {.name = "own"});
  const Program program = compile(g);
  Trainer trainer(program);

  // Three samples in batches of two. The errors are {1, 0}, {2, 1} and {3, -3}.
  const Values x{1, 2, 3};
  const Values targets{0, 1, 0, 1, 0, 6};
  const MemoryData data({{"x", x}, {"target", targets}}, program, {.mask = "mask"});
  const double bound = tolerance(f32, {.roundings = 8});
  EXPECT_NEAR(validate(trainer, data).loss, 24.0 / 6, 4 * bound);
  EXPECT_NEAR(validate(trainer, data, {.step = "own"}).loss, 10.0 / 6, 2 * bound);
  train(trainer, data, {.steps = 1, .microBatches = 2});
  EXPECT_TRUE(near(trainer.gradient("weight"), {2 * 14.0 / 6, 2 * -7.0 / 6}, bound));

  const float unknown = std::numeric_limits<float>::quiet_NaN();
  const StepResult padded = trainer.step(
      {{"x", Values{2, 9}}, {"target", Values{0, 0, unknown, unknown}}, {"mask", Values{1, 0}}});
  EXPECT_EQ(padded.loss, 4);
  EXPECT_EQ(trainer.gradient("weight"), (Values{4, 4}));
}

class MaskedAttention : public testing::TestWithParam<DType> {};

TEST_P(MaskedAttention, IgnoresAHugeHiddenScoreAndGivesABlindQueryZeros) {
  // Both queries score [1, 1, 100]. The first sees two keys, and the second none. With the
  // identity for values, the outputs are the probabilities.
  Probe probe;
  const Tensor q = probe.variable("q", {1, 2, 1, 1}, {1, 1});
  const Tensor k = probe.variable("k", {1, 3, 1, 1}, {1, 1, 100});
  const Tensor v = probe.variable("v", {1, 3, 1, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1});
  const Tensor mask = probe.root().constant({2, 3}, Ids{1, 1, 0, 0, 0, 0}) == 1;
  probe.watch("y", attention(probe.root() / "attn", q, k, v, {.mask = mask}), {2, 6, 8, 1, 1, 1});
  probe.run(GetParam());

  const double bound = tolerance(GetParam(), {.roundings = 4});
  EXPECT_EQ(probe.value("y"), (Values{0.5, 0.5, 0, 0, 0, 0}));
  EXPECT_LE(relativeError(probe.gradient("q"), Values{0, 0}, 1), bound);
  EXPECT_TRUE(near(probe.gradient("k"), {-1, 1, 0}, bound));
  EXPECT_TRUE(near(probe.gradient("v"), {1, 3, 4, 1, 3, 4, 0, 0, 0}, bound));
}

INSTANTIATE_TEST_SUITE_P(Precisions, MaskedAttention, testing::Values(f32, bf16, f16),
                         [](const auto& info) { return std::string(toString(info.param)); });

TEST(Indexing, AnIdOrLabelOutsideTheVocabularyIsNamedAndChangesNothing) {
  Graph g;
  const std::string place = std::string(__FILE__) + ":" + std::to_string(__LINE__ + 1) + ": error";
  const Tensor x = nn::embedding(g.root() / "tokens", g.input("ids", i32, {2, 3}), 10, 4);
  g.minimize(crossEntropy(nn::linear(g.root() / "head", x, 10), g.input("labels", i32, {2, 3})),
             AdamW{});
  const Program program = compile(g);
  Trainer trainer(program);
  const Ids good{0, 1, 2, 3, 4, 9};

  // The far ones would fault if a kernel followed them.
  for (const int32_t index :
       {10, -1, std::numeric_limits<int32_t>::max(), std::numeric_limits<int32_t>::min()}) {
    const Ids bad{0, 1, 2, 3, index, index};
    const std::string value = " is " + std::to_string(index);
    EXPECT_TRUE(mentions(errorOf([&] { trainer.step({{"ids", bad}, {"labels", good}}); }),
                         {place, "ids[1,1]" + value, "[0, 10)"}));
    EXPECT_TRUE(mentions(errorOf([&] { trainer.step({{"ids", good}, {"labels", bad}}); }),
                         {"labels[1,1]" + value}));
    EXPECT_TRUE(mentions(errorOf([&] { trainer.evaluate({{"ids", good}, {"labels", bad}}); }),
                         {"labels[1,1]" + value}));
  }

  Trainer untroubled(program);
  untroubled.step({{"ids", good}, {"labels", good}});
  trainer.step({{"ids", good}, {"labels", good}});
  EXPECT_TRUE(sameBits(allWeights(trainer), allWeights(untroubled)));
}

/// Reads a stored table of `rows` rows through each kind of kernel, and keeps the last row's
/// results. That row is 0, 1, 2, ... whatever the length, so all sums of it are exact.
Outputs lastRowResults(int64_t rows) {
  constexpr int64_t kColumns = 1024;
  Graph g;
  const auto ramps = [&](const Scope& scope, const Shape&) {
    return cast(reshape(scope.iota(rows) - (rows - 1), {rows, 1}) + scope.iota(kColumns), f32);
  };
  const Tensor table = g.root().parameter("table", {rows, kColumns}, ramps);
  g.output("row", take(table, g.input("index", i32, {1})));
  g.output("sum", sum(table * 2, -1));
  g.output("product", matmul(table, g.root().parameter("ones", {kColumns, 1}, init::ones())));
  Trainer trainer(compile(g));
  EXPECT_GE(trainer.allocatedBytes(), rows * kColumns * sizeof(float));

  Outputs outputs = trainer.predict({{"index", Ids{static_cast<int32_t>(rows - 1)}}});
  for (const char* name : {"sum", "product"})
    outputs[name] = {outputs[name].back()};
  return outputs;
}

TEST(LongIndexing, TheLastRowOfMoreThanTwoToThe31ElementsEqualsThatRowAlone) {
  if (availableMemory() < 12_GiB)
    GTEST_SKIP() << "needs 12 GiB of memory";
  const Outputs alone = lastRowResults(1);
  EXPECT_EQ(alone.at("sum"), Values{1023 * 1024});
  EXPECT_EQ(lastRowResults((int64_t{1} << 21U) + 3), alone);
}

} // namespace
} // namespace ingot::test
