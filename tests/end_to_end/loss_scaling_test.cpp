// Dynamic loss scaling, and the skipping of steps whose gradients are not finite.
#include "tests/support/probe.h"

#include <limits>
#include <map>

namespace ingot::test {
namespace {

const Values kClean(4, 1);
const Values kInfinite{1, std::numeric_limits<float>::infinity(), 1, 1};
const Values kNotANumber{1, 1, std::numeric_limits<float>::quiet_NaN(), 1};

/// The sum of a Linear(2, 2) of "x" [2,2], with a count of the updates in the state "seen".
Program compileLinear(const Optimizer& optimizer, const CompileOptions& options) {
  Graph g;
  const Tensor loss = sum(nn::linear(g.root(), g.input("x", f32, {2, 2}), 2));
  const Tensor seen = g.root().state("seen", g.root().full({}, 0));
  g.minimize(loss, optimizer).assign(seen, seen + 1);
  return compile(g, onTestDevice(options));
}

/// The scale after each step. In `pattern`, '.' is a clean batch, 'i' and 'n' hold infinity and
/// NaN.
Doubles scalesAfter(Trainer& trainer, std::string_view pattern) {
  Doubles scales;
  for (const char kind : pattern) {
    const Values& bad = kind == 'i' ? kInfinite : kNotANumber;
    trainer.step({{"x", kind == '.' ? kClean : bad}});
    scales.push_back(trainer.hyperparameter("loss_scale"));
  }
  return scales;
}

Trainer trainerWith(const Program& program, const std::map<std::string, double>& hyperparameters) {
  Trainer trainer(program);
  for (const auto& [name, value] : hyperparameters)
    trainer.setHyperparameter(name, value);
  return trainer;
}

TEST(LossScaling, InF16OnlyTheOutputGradientOverflowsBecauseWeightGradientsAreFp32) {
  Trainer trainer(compileLinear(SGD{.rate = 1}, {.precision = f16}));
  const std::map<std::string, double> defaults{{"loss_scale", 65536},   {"scale_growth", 2},
                                               {"scale_backoff", 0.5},  {"scale_interval", 2000},
                                               {"scale_hysteresis", 1}, {"scale_min", 1},
                                               {"scale_max", 0x1p24}};
  for (const auto& [name, value] : defaults)
    EXPECT_EQ(trainer.hyperparameter(name), value) << name;

  trainer.setHyperparameter("scale_interval", 1);
  EXPECT_EQ(scalesAfter(trainer, "...."), (Doubles{32768, 65536, 32768, 65536}));
  EXPECT_EQ(trainer.gradient("weight"), Values(4, 2));
  EXPECT_EQ(trainer.get("bias"), Values(2, -4));
}

TEST(LossScaling, ForcedOnInF32FollowsGrowthBackoffHysteresisAndBounds) {
  const Program program = compileLinear(SGD{.rate = 1}, {.lossScaling = true});
  const auto scales = [&](std::string_view pattern, const std::map<std::string, double>& settings) {
    Trainer trainer = trainerWith(program, settings);
    return scalesAfter(trainer, pattern);
  };
  EXPECT_EQ(scales("....", {{"loss_scale", 2}, {"scale_interval", 1}}), (Doubles{4, 8, 16, 32}));
  // An overflow restarts the count of clean steps.
  EXPECT_EQ(scales("..n...", {{"loss_scale", 8}, {"scale_interval", 3}}),
            (Doubles{8, 8, 4, 4, 4, 8}));
  // Overflows add up until the scale grows, whatever lies between them.
  EXPECT_EQ(
      scales("i.in..in", {{"loss_scale", 64}, {"scale_interval", 2}, {"scale_hysteresis", 2}}),
      (Doubles{64, 64, 32, 16, 16, 32, 32, 16}));
  EXPECT_EQ(scales("..iii", {{"loss_scale", 16},
                             {"scale_interval", 1},
                             {"scale_growth", 4},
                             {"scale_backoff", 0.25},
                             {"scale_min", 3},
                             {"scale_max", 100}}),
            (Doubles{64, 100, 25, 6.25, 3}));
}

TEST(LossScaling, GradientsAreUnscaledAndAveragedBeforeTheyAreClipped) {
  Graph g;
  const Tensor weight = g.root().parameter("weight", {2}, init::zeros());
  g.minimize(sum(weight * g.input("x", f32, {2})), SGD{.rate = 1, .clip = 2.5});
  Trainer trainer =
      trainerWith(compile(g, onTestDevice({.precision = f16})), {{"loss_scale", 1024}});
  const Values first{2, 8};
  const Values second{4, 0};
  const StepResult result = trainer.accumulate(std::vector<Batch>{{{"x", first}}, {{"x", second}}});
  EXPECT_EQ(result.lossScale, 1024);
  EXPECT_EQ(result.gradNorm, 5);
  EXPECT_TRUE(near(trainer.get("weight"), {-1.5, -2}, tolerance(f32, {.roundings = 4})));
}

class SkippedSteps : public testing::TestWithParam<DType> {
protected:
  Trainer start() const {
    Trainer trainer(program_, {.schedule = [](int64_t updates) { return 0.1 / (updates + 1); }});
    if (GetParam() == f16)
      trainer.setHyperparameter("loss_scale", 256);
    return trainer;
  }

private:
  Program program_ = compileLinear(AdamW{.weightDecay = 0.5}, {.precision = GetParam()});
};

TEST_P(SkippedSteps, LeaveWeightsMomentsCountsRateAndStateAsTheyWere) {
  const Values other{0.5, -2, 0.25, 1};
  Trainer smooth = start();
  smooth.step({{"x", kClean}});
  Trainer bumpy = start();
  bumpy.step({{"x", kClean}});

  EXPECT_TRUE(bumpy.step({{"x", kInfinite}}).skipped);
  // One bad micro-batch spoils the step, and must not linger in the accumulated gradients.
  EXPECT_TRUE(bumpy.accumulate(std::vector<Batch>{{{"x", kNotANumber}}, {{"x", kClean}}}).skipped);
  EXPECT_TRUE(sameBits(allWeights(bumpy), allWeights(smooth)));
  EXPECT_EQ(bumpy.get("seen"), Values{1});

  // The next update would show a change in the moments or in Adam's count.
  const StepResult resumed = bumpy.step({{"x", other}});
  EXPECT_EQ(resumed.rate, smooth.step({{"x", other}}).rate);
  EXPECT_FALSE(resumed.skipped);
  EXPECT_EQ(resumed.step, 4);
  EXPECT_EQ(resumed.lossScale, GetParam() == f16 ? 64 : 1);
  EXPECT_TRUE(sameBits(allWeights(bumpy), allWeights(smooth)));
}

TEST_P(SkippedSteps, EndInAnErrorAfterFiftyInARow) {
  Trainer trainer = start();
  const auto skip = [&](int steps) {
    for (int step = 0; step < steps; ++step)
      EXPECT_TRUE(trainer.step({{"x", kNotANumber}}).skipped);
  };
  skip(49);
  EXPECT_FALSE(trainer.step({{"x", kClean}}).skipped);
  skip(49);
  EXPECT_TRUE(mentions(errorOf<Error>([&] { skip(1); }), {"50 steps in a row"}));

  Trainer impatient(trainer.program(), {.maxSkips = 1});
  EXPECT_THROW(impatient.step({{"x", kInfinite}}), Error);
}

INSTANTIATE_TEST_SUITE_P(Precisions, SkippedSteps, testing::Values(f32, bf16, f16),
                         [](const auto& info) { return std::string(toString(info.param)); });

} // namespace
} // namespace ingot::test
