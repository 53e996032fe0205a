// What a prediction depends on besides the weights: state, random numbers and integers.

#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <ingot/c_api.h>

#include <cmath>
#include <numeric>
#include <set>

namespace ingot::test {
namespace {

Trainer start(const Graph& g, uint64_t seed = 1) {
  return Trainer(compile(g, onTestDevice()), {.seed = seed});
}

/// With a momentum of 1, a step leaves its batch's statistics.
Tensor normed(const Scope& scope, const Tensor& x, double momentum = 1) {
  return nn::batchNorm(scope, x, {.momentum = momentum});
}

const Values kAroundTen = {9, 11};

TEST(RunningStatistics, GoAlongWithTheParameters) {
  Graph g;
  g.minimize(sum(normed(g.root() / "norm", g.input("x", f32, {2, 1}))), SGD{.rate = 0});
  for (const std::string& path : g.parameterPaths())
    (g.root() / "average").state(path, g.parameter(path));
  Trainer trainer = start(g);
  trainer.step({{"x", kAroundTen}});

  Graph alone;
  alone.output("y", normed(alone.root() / "norm", alone.input("x", f32, {1, 1})));
  for (const char* prefix : {"", "average/"}) {
    Trainer predictor = start(alone);
    predictor.copyParameters(trainer, prefix);
    EXPECT_EQ(predictor.predict({{"x", Values{10}}}).at("y"), Values{0}) << prefix;
    EXPECT_EQ(predictor.get("norm/running_variance"), Values{2}) << prefix;
  }
}

TEST(RunningStatistics, AreSharedWithTheParameters) {
  Graph g;
  const Scope norm = g.root() / "norm";
  g.minimize(sum(normed(norm, g.input("x", f32, {2, 1}))), SGD{.rate = 0});
  g.output("y", normed((g.root() / "acting").sharing(norm), g.input("one", f32, {1, 1})));
  Trainer trainer = start(g);
  trainer.step({{"x", kAroundTen}});
  EXPECT_EQ(trainer.predict({{"one", Values{10}}}).at("y"), Values{0});
}

// As in PyTorch, when one module is called twice.
TEST(RunningStatistics, FollowEachUseOfASharedLayerInTurn) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 1});
  const auto use = [&](int number, const Tensor& y) {
    return sum(normed((g.root() / number).sharing(g.root() / "norm"), y, 0.5));
  };
  const Tensor first = use(0, x);
  const Tensor second = use(1, 2 * x);
  g.minimize(use(2, 4 * x) + second + first, SGD{.rate = 0}, {.name = "all"});
  g.minimize(second, SGD{.rate = 0}, {.name = "second"});
  Trainer trainer = start(g);
  trainer.step({{"x", kAroundTen}}, "all");
  EXPECT_EQ(trainer.get("norm/running_mean"), Values{(10. / 8) + (20. / 4) + (40. / 2)});
  trainer.step({{"x", kAroundTen}}, "second");
  EXPECT_EQ(trainer.get("norm/running_mean"), Values{(26.25 + 20) / 2});
}

TEST(RunningStatistics, OfOneValueAChannelAreRefusedInTraining) {
  const auto refusalOf = [](const Shape& shape, bool frozen) {
    Graph g;
    const Tensor x = g.input("x", f32, shape);
    g.minimize(sum(nn::batchNorm(g.root() / "norm", x, {.frozenStatistics = frozen})), SGD{});
    return errorOf([&] { compile(g); });
  };
  for (const Shape& shape : {Shape{1, 3}, Shape{1, 1, 1, 3}})
    EXPECT_TRUE(mentions(refusalOf(shape, false), {"prediction_test.cpp:", "one value a channel"}));
  EXPECT_EQ(refusalOf({1, 3}, true), "");
  EXPECT_EQ(refusalOf({1, 2, 3}, false), "");
}

TEST(RunningStatistics, ServeAStepInEvalModeWhichLeavesThem) {
  Graph g;
  const Tensor x = g.input("x", f32, {1, 1});
  const Tensor y = nn::dropout(g.root() / "dropout", nn::batchNorm(g.root() / "norm", x), 0.5);
  g.minimize(sum(y), SGD{.rate = 0}, {.evalMode = true});
  Trainer trainer = start(g);
  const Values three = {3};
  EXPECT_EQ(trainer.step({{"x", three}}).loss, trainer.evaluate({{"x", three}}).loss);
  EXPECT_EQ(trainer.get("norm/running_mean"), Values{0});
}

TEST(UserState, OfAnotherShapeIsRefusedIfSharedAndStaysIfCopied) {
  const auto withCarry = [](int64_t batch, double fill) {
    Graph g;
    g.output("carry", g.root().state("carry", g.root().full({batch}, fill)));
    return g;
  };
  Trainer predictor = start(withCarry(1, 3));
  predictor.copyParameters(start(withCarry(4, 5)));
  EXPECT_EQ(predictor.get("carry"), Values{3});

  const Graph g = withCarry(1, 3);
  const Scope twin = (g.root() / "twin").sharing(g.root());
  EXPECT_TRUE(mentions(errorOf([&] { twin.state("carry", twin.full({4}, 0)); }),
                       {"the shared state 'carry' is f32 [1], not f32 [4]"}));
}

/// The loss and the output are one number that is drawn, and the weight learns it.
Graph drawing() {
  Graph g;
  const Tensor drawn = sum(uniform(g.root() / "noise", {1}) * g.input("x", f32, {1}));
  g.output("drawn", drawn);
  g.minimize(drawn * g.root().parameter("w", {}, init::ones()), SGD{.rate = 0.25});
  return g;
}

const Values kOne = {1};
const Batch kBatch = {{"x", kOne}};

Values predictions(Trainer& trainer, int count) {
  Values drawn(count);
  for (float& value : drawn)
    value = trainer.predict(kBatch).at("drawn").at(0);
  return drawn;
}

TEST(Draws, InPredictionAreFreshAndReproducible) {
  Trainer trainer = start(drawing());
  const Values drawn = predictions(trainer, 1000);
  // Of 2^24 values, two may be equal by chance.
  EXPECT_GE(std::set(drawn.begin(), drawn.end()).size(), 998);
  EXPECT_NEAR(std::reduce(drawn.begin(), drawn.end()) / 1000, 0.5, 4 / std::sqrt(12 * 1000));

  Trainer again = start(drawing());
  EXPECT_NE(errorOf([&] { again.predict({}); }), "");
  again.evaluate(kBatch);
  EXPECT_EQ(predictions(again, 1000), drawn);
  Trainer other = start(drawing(), 2);
  EXPECT_NE(predictions(other, 1000), drawn);
}

TEST(Draws, InValidationAreOneForEachBatch) {
  Trainer trainer = start(drawing());
  const Values ones(64, 1);
  const MemoryData data({{"x", ones}}, trainer.program());
  const double loss = validate(trainer, data).loss;
  std::set<double> drawn;
  for (int batch = 0; batch < 64; ++batch)
    drawn.insert(trainer.evaluate(kBatch).loss);
  EXPECT_EQ(drawn.size(), 64);
  EXPECT_EQ(loss, std::reduce(drawn.begin(), drawn.end()) / 64);
  EXPECT_EQ(validate(trainer, data).loss, loss);
}

TEST(Draws, ChangeNoBitOfTrainingAndSurviveACheckpoint) {
  Trainer plain = start(drawing());
  Trainer curious = start(drawing());
  for (int step = 0; step < 3; ++step) {
    const float seen = curious.evaluate(kBatch).loss;
    predictions(curious, 2);
    const float loss = curious.step(kBatch).loss;
    EXPECT_EQ(loss, plain.step(kBatch).loss);
    EXPECT_NE(loss, seen);
  }
  const ScratchFolder folder;
  curious.save(folder.path() / "saved");
  predictions(plain, 5);
  plain.load(folder.path() / "saved");
  EXPECT_EQ(predictions(plain, 3), predictions(curious, 3));
}

const Ids kLarge = {123456789, INT32_MIN + 1};

/// "sum" is the input "n" plus a state that counts the steps.
Graph counting() {
  Graph g;
  const Tensor count = g.root().state("count", g.root().full({2}, 0, i32));
  const Tensor n = g.input("n", i32, {2});
  g.output("sum", n + count);
  g.output("positive", n > 0);
  g.minimize(g.root().parameter("w", {}, init::ones()), SGD{}, {.outputs = {"sum"}})
      .assign(count, count + 1);
  return g;
}

TEST(Integers, StayExactOrAreRefusedAsFloats) {
  Trainer trainer = start(counting());
  Outputs outputs = trainer.predict({{"n", kLarge}});
  EXPECT_EQ(outputs.integers("sum"), kLarge);
  EXPECT_EQ(outputs.integers("positive"), (Ids{1, 0}));
  EXPECT_TRUE(mentions(errorOf([&] { outputs.at("sum"); }), {"123456789", "Outputs::integers"}));
  EXPECT_TRUE(std::isnan(outputs["sum"][0]));
  EXPECT_EQ(trainer.predict({{"n", Ids{7, 1 << 30}}}).at("sum"), (Values{7, 1 << 30}));

  trainer.setIntegers("count", kLarge);
  trainer.step({{"n", Ids{0, 0}}});
  EXPECT_EQ(trainer.outputIntegers("sum"), kLarge);
  EXPECT_TRUE(mentions(errorOf([&] { trainer.output("sum"); }), {"outputIntegers"}));
  EXPECT_TRUE(mentions(errorOf([&] { trainer.get("count"); }), {"getIntegers"}));
  EXPECT_TRUE(mentions(errorOf([&] { trainer.getIntegers("w"); }), {"'w' is f32"}));

  const ScratchFolder folder;
  trainer.save(folder.path() / "saved");
  Trainer copied = start(counting());
  Trainer loaded = start(counting());
  copied.copyParameters(trainer);
  loaded.loadWeights(folder.path() / "saved");
  for (const Trainer* each : {&trainer, &copied, &loaded})
    EXPECT_EQ(each->getIntegers("count"), (Ids{kLarge[0] + 1, kLarge[1] + 1}));
}

TEST(Integers, StayExactInC) {
  const ScratchFolder folder;
  compile(counting(), onTestDevice()).save(folder.path() / "program");
  ingot_program* program = nullptr;
  ingot_trainer* trainer = nullptr;
  ASSERT_EQ(ingot_program_load((folder.path() / "program").c_str(), &program), INGOT_OK);
  ASSERT_EQ(ingot_trainer_create(program, 0, 1, &trainer), INGOT_OK);
  const ingot_feed feed = {"n", INGOT_I32, kLarge.data(), kLarge.size()};
  const ingot_batch batch = {&feed, 1};
  const int32_t* integers = nullptr;
  const float* floats = nullptr;
  size_t count = 0;
  ASSERT_EQ(ingot_predict_integers(trainer, &batch, "sum", &integers, &count), INGOT_OK);
  EXPECT_EQ(Ids(integers, integers + count), kLarge);
  EXPECT_EQ(ingot_predict(trainer, &batch, "sum", &floats, &count), INGOT_BAD_INPUT);
  EXPECT_TRUE(mentions(ingot_last_error(), {"ingot_predict_integers"}));

  EXPECT_EQ(ingot_set_integers(trainer, "count", kLarge.data(), kLarge.size()), INGOT_OK);
  ASSERT_EQ(ingot_get_integers(trainer, "count", &integers, &count), INGOT_OK);
  EXPECT_EQ(Ids(integers, integers + count), kLarge);
  EXPECT_EQ(ingot_get(trainer, "count", &floats, &count), INGOT_BAD_INPUT);
  ingot_trainer_free(trainer);
  ingot_program_free(program);
}

} // namespace
} // namespace ingot::test
