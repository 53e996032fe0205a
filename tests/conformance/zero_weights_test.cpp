// What has a weight of zero, or lies outside a window, does not count even if it is infinite.

#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numbers>

namespace ingot::test {
namespace {

using testing::_;
using testing::ElementsAre;
using testing::FloatEq;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

MATCHER(isFinite, "") { return std::isfinite(arg); }
MATCHER(isInfinite, "") { return std::isinf(arg); }

TEST(ZeroWeights, TakeATargetOutOfEveryLoss) {
  Experiment e;
  const Scope s = e.scope();
  const Tensor weights = s.constant({4}, Values{1, 0, 0, 0});
  const Tensor labels = s.constant({4}, std::vector<int32_t>{0, 1, 0, 1});
  const Values logits = {0, 0, 0, -kInf, kInf, 0, kNan, 0};
  e.observe(weightedMean(e.input({4}, {1, kInf, -kInf, kNan}), weights));
  e.observe(crossEntropy(e.input({4, 2}, logits), labels, {.weights = weights}));
  e.observe(weightedMean(crossEntropyPerLabel(e.input({4, 2}, logits), labels), weights));
  e.observe(mse(e.input({4}, {3, kInf, 0, kNan}), s.constant({4}, Values{1, 0, kInf, 0}),
                {.weights = weights}));
  expectOnBoth(e, [](const Observation& seen) {
    EXPECT_EQ(seen.at("output/0"), Values{1});
    EXPECT_THAT(seen.at("output/1"), ElementsAre(FloatEq(std::numbers::ln2_v<float>)));
    EXPECT_EQ(seen.at("output/2"), seen.at("output/1"));
    EXPECT_EQ(seen.at("output/3"), Values{4});
    for (const char* name : {"gradient/input0", "gradient/input6"})
      EXPECT_THAT(seen.at(name), ElementsAre(isFinite(), 0, 0, 0));
    for (const char* name : {"gradient/input2", "gradient/input4"})
      EXPECT_THAT(seen.at(name), ElementsAre(isFinite(), isFinite(), 0, 0, 0, 0, 0, 0));
  });
}

TEST(ZeroWeights, TakeARowWhoseLogitsOverflowOutOfAFusedLoss) {
  for (const DType precision : {f32, bf16, f16}) {
    Experiment e;
    const Scope s = e.scope();
    const Tensor x = e.input({2, 1}, {0, precision == f16 ? 6e4F : 3e38F});
    const Tensor logits = nn::linear(x, e.input({2, 1}, {2, 1}), {});
    e.observe(crossEntropy(logits, s.constant({2}, std::vector<int32_t>{0, 1}),
                           {.weights = s.constant({2}, Values{1, 0})}));
    const auto check = [](const Observation& seen) {
      EXPECT_THAT(seen.at("output/0"), ElementsAre(FloatEq(std::numbers::ln2_v<float>)));
      EXPECT_THAT(seen.at("gradient/input0"), ElementsAre(isFinite(), 0));
      EXPECT_THAT(seen.at("gradient/input1"), ElementsAre(0, 0));
    };
    expectOnBoth(e, check, precision);
  }
}

TEST(ZeroWeights, InterpolationAndPoolingSpreadInfinityNoFurtherThanTheirWindows) {
  Experiment e;
  const Scope s = e.scope();
  const Values spike = {0, 1, kInf, 3, 4};
  e.observe(upsample(e.input({1, 5, 1}, spike), 2, Interpolation::linear));
  e.observe(upsample(e.input({1, 5, 1}, spike), 3, Interpolation::linear));
  // Infinite gradients, through the same maps the other way.
  e.observe(upsample(e.input({1, 3, 1}), 2, Interpolation::linear) *
            s.constant({6, 1}, Values{kInf, 1, 1, 1, 1, 1}));
  e.observe(averagePool(e.input({1, 7, 1}), {.kernel = 3, .stride = 2}) *
            s.constant({3, 1}, Values{1, kInf, 1}));
  e.observe(maxPool(e.input({1, 4, 1}, {1, 2, 4, 3})) * kInf);
  expectOnBoth(e, [](const Observation& seen) {
    const auto finite = isFinite();
    const auto infinite = isInfinite();
    EXPECT_EQ(seen.at("output/0"), (Values{0, 0.25, 0.75, kInf, kInf, kInf, kInf, 3.25, 3.75, 4}));
    EXPECT_THAT(seen.at("output/1"),
                ElementsAre(0, 0, _, _, 1, kInf, kInf, kInf, kInf, kInf, 3, _, _, 4, 4));
    EXPECT_THAT(seen.at("gradient/input4"), ElementsAre(infinite, finite, finite));
    EXPECT_THAT(seen.at("gradient/input6"),
                ElementsAre(finite, finite, infinite, infinite, infinite, finite, finite));
    EXPECT_THAT(seen.at("gradient/input8"), ElementsAre(0, infinite, infinite, 0));
  });
}

TEST(ZeroWeights, TakeARowOutOfABagButKeepTheirOwnGradient) {
  Graph g;
  const Tensor weights = g.root().parameter("weights", {3}, init::zeros());
  const Tensor ids = g.root().constant({3}, std::vector<int32_t>{0, 1, 2});
  const Tensor bag =
      nn::embeddingBag(g.root() / "bag", ids, 3, 1, {.mode = nn::BagMode::sum, .weights = weights});
  g.minimize(sum(bag), SGD{.rate = 0});
  Trainer trainer(compile(g, onTestDevice()));
  trainer.set("weights", Values{2, 0, 0});
  trainer.set("bag/weight", Values{3, kInf, 5});
  EXPECT_EQ(trainer.step({}).loss, 6);
  EXPECT_EQ(trainer.gradient("weights"), (Values{3, 0, 5}));
  EXPECT_EQ(trainer.gradient("bag/weight"), (Values{2, 0, 0}));
}

TEST(ZeroWeights, AnExpertWithoutProbabilityAddsNothing) {
  Graph g;
  const auto expert = [](const Scope& s, const Tensor& x) {
    return x + s.parameter("shift", {1}, init::zeros());
  };
  const Tensor x = g.root().full({1, 1}, 1);
  g.output("y", nn::moe(g.root() / "moe", x, expert, {.experts = 2, .topK = 2}).output);
  Trainer trainer(compile(g, onTestDevice()));
  trainer.set("moe/gate/weight", Values{0, -200});
  trainer.set("moe/experts/shift", Values{2, kInf});
  EXPECT_EQ(trainer.predict({}).at("y"), Values{3});
}

} // namespace
} // namespace ingot::test
