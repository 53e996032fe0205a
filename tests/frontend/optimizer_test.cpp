// Updates: the built-in optimizers, the user's own, groups, several steps, and the user's state.
#include "tests/support/probe.h"

#include <cmath>
#include <numbers>

namespace ingot::test {
namespace {

using Names = std::vector<std::string>;

/// `matrix` [1,2] and `vector` [2] start at {1, -2}, and both get the input "g" as their gradient.
Tensor fedGradients(Graph& g) {
  const Tensor matrix = g.root().parameter("matrix", {1, 2}, startAt({1, -2}));
  const Tensor vector = g.root().parameter("vector", {2}, startAt({1, -2}));
  return sum((matrix + vector) * g.input("g", f32, {2}));
}

Trainer trainerFor(const Optimizer& optimizer, const StepOptions& options = {}) {
  Graph g;
  g.minimize(fedGradients(g), optimizer, options);
  return Trainer(compile(g));
}

StepResult feed(Trainer& trainer, const Values& gradient) {
  return trainer.step({{"g", gradient}});
}

const std::vector<Values> kGradients{{0.5, -3}, {1e-3F, 2}, {-4, 0}, {0.25, 0.125}};
const double kBound = tolerance(f32, {.roundings = 32});

TEST(Optimizers, SgdWithMomentumFollowsPyTorchsFormula) {
  Trainer trainer = trainerFor(SGD{.rate = 0.1, .momentum = 0.9, .weightDecay = 0.5});
  for (const Values& gradient : kGradients)
    feed(trainer, gradient);

  const auto expected = [](double decay) {
    Doubles weight{1, -2};
    Doubles velocity(2);
    for (const Values& gradient : kGradients) {
      for (size_t i = 0; i < 2; ++i) {
        velocity[i] = 0.9 * velocity[i] + gradient[i] + decay * weight[i];
        weight[i] -= 0.1 * velocity[i];
      }
    }
    return weight;
  };
  EXPECT_TRUE(near(trainer.get("matrix"), expected(0.5), kBound));
  EXPECT_TRUE(near(trainer.get("vector"), expected(0), kBound));
}

Doubles adamWByHand(const AdamW& adam) {
  Doubles weight{1, -2};
  for (size_t i = 0; i < 2; ++i) {
    double m = 0;
    double v = 0;
    for (size_t t = 1; t <= kGradients.size(); ++t) {
      const double g = kGradients[t - 1][i];
      m = adam.beta1 * m + (1 - adam.beta1) * g;
      v = adam.beta2 * v + (1 - adam.beta2) * g * g;
      weight[i] *= 1 - adam.rate * adam.weightDecay;
      weight[i] -= adam.rate * m / (1 - std::pow(adam.beta1, t)) /
                   (std::sqrt(v / (1 - std::pow(adam.beta2, t))) + adam.epsilon);
    }
  }
  return weight;
}

TEST(Optimizers, AdamWFollowsPyTorchsFormulaWithHyperparametersSetAfterCompiling) {
  Trainer trainer = trainerFor(AdamW{.decayVectors = true});
  EXPECT_FLOAT_EQ(trainer.hyperparameter("beta2"), 0.999F);
  const AdamW adam{.rate = 0.1, .beta1 = 0.7, .beta2 = 0.9, .epsilon = 0.05, .weightDecay = 0.3};
  trainer.setHyperparameter("rate", adam.rate);
  trainer.setHyperparameter("beta1", adam.beta1);
  trainer.setHyperparameter("beta2", adam.beta2);
  trainer.setHyperparameter("epsilon", adam.epsilon);
  trainer.setHyperparameter("weight_decay", adam.weightDecay);
  for (const Values& gradient : kGradients)
    feed(trainer, gradient);

  EXPECT_TRUE(near(trainer.get("matrix"), adamWByHand(adam), kBound));
  EXPECT_TRUE(near(trainer.get("vector"), adamWByHand(adam), kBound));
  EXPECT_TRUE(
      mentions(errorOf([&] { trainer.setHyperparameter("beta3", 0); }), {"beta3", "beta1"}));
}

TEST(Optimizers, RefuseValuesThatWouldRuinTheWeights) {
  const auto refusal = [](const auto& optimizer) {
    return errorOf([&] { static_cast<void>(optimizer.operator Optimizer()); });
  };
  EXPECT_TRUE(mentions(refusal(SGD{.rate = -1}), {"rate", "-1"}));
  EXPECT_TRUE(mentions(refusal(SGD{.momentum = 1}), {"momentum"}));
  EXPECT_TRUE(mentions(refusal(AdamW{.beta2 = 1 - 1e-12}), {"beta2"}));
  EXPECT_TRUE(mentions(refusal(AdamW{.epsilon = 1e-60}), {"epsilon"}));
  EXPECT_TRUE(mentions(refusal(AdamW{.clip = std::nan("")}), {"clip"}));
}

TEST(Optimizers, ClippingShrinksOnlyAGlobalNormAboveTheLimit) {
  Trainer trainer = trainerFor(SGD{.rate = 1, .clip = 5 * std::numbers::sqrt2});
  EXPECT_FLOAT_EQ(feed(trainer, {30, 40}).gradNorm, 50 * std::numbers::sqrt2_v<float>);
  EXPECT_TRUE(near(trainer.get("vector"), {1 - 3, -2 - 4}, kBound));
  EXPECT_EQ(trainer.gradient("vector"), (Values{30, 40}));
  trainer.set("vector", Values{0, 0});
  feed(trainer, {1, 2});
  EXPECT_EQ(trainer.get("vector"), (Values{-1, -2}));
}

TEST(Optimizers, AGroupHasItsOwnRateAndDecayAndFollowsTheSchedule) {
  Trainer trainer = trainerFor(
      SGD{.weightDecay = 0.5, .decayVectors = true},
      {.groups = {{.name = "slow", .patterns = {"vector"}, .rateScale = 0.25, .weightDecay = 0}}});
  trainer.setSchedule([](int64_t updates) { return updates == 0 ? 1 : 0.5; });
  EXPECT_EQ(feed(trainer, {4, 8}).rate, 1);
  EXPECT_EQ(feed(trainer, {0, 8}).rate, 0.5);
  EXPECT_EQ(trainer.get("vector"), (Values{0, -5}));
  EXPECT_EQ(trainer.get("matrix"), (Values{-3.5 * 0.75, -9 * 0.75 - 4}));

  const std::vector<GroupInfo> groups = trainer.program().groups();
  ASSERT_EQ(groups.size(), 2);
  for (const GroupInfo& group : groups)
    EXPECT_EQ(group.parameters, Names{group.name == "slow" ? "vector" : "matrix"}) << group.name;
}

TEST(UserOptimizer, KeepsItsStateAndReadsItsHyperparameters) {
  // Steps along the mean of all gradients so far.
  const auto rule = [](Update& update) {
    const Tensor total = update.state("total");
    const Tensor count = update.sharedState("count");
    update.assign(total, total + update.gradient);
    update.assign(count, count + 1);
    const Tensor average = (total + update.gradient) / (count + 1);
    return update.weight - update.rate * update.hyperparameter("boost", 1) * average;
  };
  Trainer trainer = trainerFor({.rule = rule, .rate = 0.5});
  feed(trainer, {2, 4});
  EXPECT_EQ(trainer.get("vector"), (Values{0, -4}));
  trainer.setHyperparameter("boost", 3);
  feed(trainer, {6, -8});
  EXPECT_EQ(trainer.get("vector"), (Values{-6, -1}));
  EXPECT_EQ(trainer.get("matrix"), (Values{-6, -1}));
}

TEST(SeveralSteps, ShareParametersButNotLossesSubsetsOrOptimizerState) {
  Graph g;
  const Tensor trunk = g.root().parameter("trunk", {}, init::constant(2));
  const Tensor actor = g.root().parameter("actor", {}, init::constant(3));
  const Tensor critic = g.root().parameter("critic", {}, init::constant(5));
  g.minimize(trunk * critic, SGD{.rate = 0.25, .momentum = 0.5}, {.name = "critic"});
  g.minimize(trunk * actor * critic, SGD{.rate = 1, .momentum = 0.5},
             {.name = "actor", .parameters = {"trunk", "actor"}});
  Trainer trainer(compile(g));
  EXPECT_EQ(trainer.program().steps(), (Names{"critic", "actor"}));

  // In the order actor, critic, trunk.
  EXPECT_EQ(trainer.step({}, "critic").loss, 10);
  EXPECT_EQ(allWeights(trainer), (Values{3, 4.5, 0.75}));
  EXPECT_EQ(trainer.step({}, "actor").loss, 10.125);
  EXPECT_EQ(allWeights(trainer), (Values{3 - 3.375, 4.5, 0.75 - 13.5}));
  EXPECT_EQ(trainer.gradient("critic", "actor"), Values{0});
  trainer.step({}, "critic");
  EXPECT_EQ(trainer.get("trunk"), Values{-12.75 - 0.25 * (0.5 * 5 + 4.5)});
  EXPECT_TRUE(mentions(errorOf([&] { trainer.step({}, "judge"); }), {"judge", "actor", "critic"}));
}

TEST(Optimizers, AdamWsEpsilonCannotBecomeZero) {
  Trainer trainer = trainerFor(AdamW{});
  for (const double epsilon : {0.0, 1e-40})
    EXPECT_TRUE(
        mentions(errorOf([&] { trainer.setHyperparameter("epsilon", epsilon); }), {"above 0"}));
}

TEST(OwnOptimizer, SkipsAStepThatWouldLeaveItsStateInfinite) {
  Trainer trainer = trainerFor({.rule = [](Update& update) {
    update.assign(update.state("inverse"), 1 / update.gradient);
    return update.weight - update.gradient;
  }});
  trainer.set("matrix", Values{1, -INFINITY});
  EXPECT_TRUE(feed(trainer, {1, 0}).skipped);
  EXPECT_EQ(trainer.get("vector"), (Values{1, -2}));
  EXPECT_FALSE(feed(trainer, {1, 2}).skipped);
  EXPECT_EQ(trainer.get("vector"), (Values{0, -4}));
}

TEST(OwnOptimizer, IsTriedWithoutHoldingItsResults) {
  constexpr int64_t kLayers = 8;
  constexpr int64_t kElements = 1 << 20;
  const auto activationsWith = [&](bool staysFinite) {
    Graph g;
    Tensor loss = g.root().full({}, 0);
    for (int layer = 0; layer < kLayers; ++layer)
      loss += sum(square((g.root() / layer).parameter("w", {kElements}, init::ones())));
    g.minimize(loss, {.rule = Optimizer(AdamW{}).rule, .staysFinite = staysFinite});
    return compile(g).plan({.threads = 1}).activationBytes;
  };
  EXPECT_LT(activationsWith(false), activationsWith(true) + (kElements * sizeof(float)));
}

TEST(UserState, AnAverageOfTheWeightsFollowsEachUpdateAndServesAPredictor) {
  Graph g;
  const Step step = g.minimize(fedGradients(g), SGD{.rate = 1});
  const Tensor weight = g.parameter("vector");
  const Tensor average = (g.root() / "ema").state("vector", weight);
  step.assign(average, 0.75 * average + 0.25 * step.updated(weight));
  Trainer trainer(compile(g));
  EXPECT_EQ(trainer.get("ema/vector"), (Values{1, -2}));
  feed(trainer, {4, 8});
  EXPECT_EQ(trainer.get("ema/vector"), (Values{0, -4}));
  feed(trainer, {1, 2});
  EXPECT_EQ(trainer.get("ema/vector"), (Values{-1, -6}));

  Graph forward;
  const Tensor vector = forward.root().parameter("vector", {2}, init::zeros());
  forward.output("y", sum(vector * forward.input("x", f32, {1, 2}), -1));
  Trainer predictor(compile(forward));
  predictor.copyParameters(trainer, "ema/");
  EXPECT_EQ(predictor.predict({{"x", Values{10, 1}}})["y"], Values{-16});
}

TEST(UserState, FromInputsIsAveragedOverMicroBatchesAndOnlyTrainingMovesIt) {
  Graph g;
  const Tensor x = g.input("x", f32, {2});
  const Tensor running = g.root().state("running", g.root().full({}, 8));
  const Tensor weight = g.root().parameter("weight", {}, init::ones());
  g.minimize(weight * running, SGD{.rate = 0}).assign(running, 0.5 * running + 0.5 * mean(x));
  Trainer trainer(compile(g));

  const Values first{1, 3};
  const Values second{5, 7};
  const std::vector<Batch> microBatches{{{"x", first}}, {{"x", second}}};
  EXPECT_EQ(trainer.accumulate(microBatches).loss, 8);
  EXPECT_EQ(trainer.get("running"), Values{6});
  EXPECT_EQ(trainer.evaluate(microBatches[0]).loss, 6);
  EXPECT_EQ(trainer.get("running"), Values{6});
}

} // namespace
} // namespace ingot::test
