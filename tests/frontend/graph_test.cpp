// What a graph lets a user do with parameters, gradients, outputs and compiled programs.
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <array>

namespace ingot::test {
namespace {

using Names = std::vector<std::string>;

/// x [rows, 4] -> [rows, 1]
Tensor twoLayers(Graph& g, int64_t rows) {
  const Tensor hidden = tanh(nn::linear(g.root() / "first", g.input("x", f32, {rows, 4}), 64));
  return nn::linear(g.root() / "second", hidden, 1);
}

Graph regression(int64_t rows) {
  Graph g;
  const Tensor y = twoLayers(g, rows);
  g.output("y", y);
  g.minimize(mse(y, g.input("target", f32, {rows, 1})), AdamW{.weightDecay = 0.5});
  return g;
}

const Values kX = randomValues(12, 1);
const Values kTarget = randomValues(3, 2);
const Batch kBatch{{"x", kX}, {"target", kTarget}};

TEST(Parameters, PatternsSelectByPathAndWildcard) {
  Graph g;
  for (const int layer : {1, 0, 10}) {
    (g.root() / "block" / layer / "norm").parameter("gain", {1}, init::ones());
    (g.root() / "block" / layer).parameter("weight", {1}, init::ones());
  }
  EXPECT_EQ(g.parameterPaths("block/1"), (Names{"block/1/norm/gain", "block/1/weight"}));
  EXPECT_EQ(g.parameterPaths("block/*/norm"),
            (Names{"block/0/norm/gain", "block/1/norm/gain", "block/10/norm/gain"}));
}

TEST(Parameters, FrozenOnesNeitherChangeNorCostOptimizerState) {
  Graph g;
  const Tensor loss = mse(twoLayers(g, 3), g.input("target", f32, {3, 1}));
  g.freeze("second");
  g.minimize(loss, AdamW{.weightDecay = 0.5});
  Trainer frozen(compile(g));
  Trainer whole(compile(regression(3)));
  const Values before = frozen.get("second/weight");
  frozen.step(kBatch);
  whole.step(kBatch);

  EXPECT_TRUE(sameBits(frozen.get("second/weight"), before));
  EXPECT_FALSE(sameBits(whole.get("second/weight"), before));
  EXPECT_TRUE(sameBits(frozen.get("first/weight"), whole.get("first/weight")));
  // A gradient and two moments for each of the 65 values.
  EXPECT_LE(frozen.program().plan().stateBytes + 3 * 65 * sizeof(float),
            whole.program().plan().stateBytes);
}

TEST(Parameters, OneThatTheLossDoesNotReachDoesNotEvenDecay) {
  Graph g;
  g.root().parameter("unused", {2, 2}, init::ones());
  const Tensor stopped = g.root().parameter("stopped", {1, 1}, init::constant(3));
  const Tensor used = g.root().parameter("used", {1, 1}, init::constant(2));
  g.minimize(sum(used * stopGradient(stopped * used)), SGD{.rate = 1, .weightDecay = 0.5});
  Trainer trainer(compile(g));
  trainer.step({});
  EXPECT_EQ(trainer.get("unused"), Values(4, 1));
  EXPECT_EQ(trainer.gradient("unused"), Values(4, 0));
  EXPECT_EQ(trainer.get("stopped"), Values{3});
  EXPECT_EQ(trainer.get("used"), Values{2 - 6 - 1});
}

TEST(Parameters, ATiedOneGetsTheGradientsOfBothUses) {
  Probe probe;
  const Values weights{1, 2, 3, 4, 5, 6};
  const Tensor ids = probe.root().constant({2}, Ids{2, 0});
  const Values upstream{1, 0, -1, 2, 3, 1};
  const Tensor tied = probe.variable("tied", {3, 2}, weights);
  probe.watch("a", nn::linear(take(tied, ids), tied), upstream);
  const Tensor rows = take(probe.variable("table", {3, 2}, weights), ids);
  probe.watch("b", nn::linear(rows, probe.variable("head", {3, 2}, weights)), upstream);
  probe.run();

  EXPECT_EQ(probe.gradient("table"), (Values{16, 22, 0, 0, -4, -4}));
  EXPECT_EQ(probe.gradient("head"), (Values{7, 10, 3, 6, -4, -4}));
  EXPECT_EQ(probe.gradient("tied"), (Values{23, 32, 3, 6, -8, -8}));
}

TEST(Gradients, ACustomDerivativeReplacesTheAutomaticOne) {
  Probe probe;
  const Tensor x = probe.variable("x", {2}, {1.5, -0.5});
  const Tensor step = probe.variable("step", {2}, {2, 2});
  const auto straightThrough = [&](const Tensor& g) { return std::vector{g * step, Tensor()}; };
  probe.watch("y", withDerivative(floor(x) * step, {x, step}, straightThrough), {3, 5});
  probe.run();
  EXPECT_EQ(probe.value("y"), (Values{2, -2}));
  EXPECT_EQ(probe.gradient("x"), (Values{6, 10}));
  EXPECT_EQ(probe.gradient("step"), (Values{0, 0}));
}

TEST(Gradients, OfInputsAndNamedOutputsComeBackFromTheUsersOwnMemory) {
  Graph g;
  const Tensor x = g.input("x", f32, {3});
  const Tensor weight = g.root().parameter("weight", {3}, startAt({2, 3, 4}));
  const Tensor y = where(g.input("keep", boolean, {3}), x * weight, 0);
  g.output("y", y);
  g.output("large", y > 10);
  g.minimize(sum(y), SGD{.rate = 1}, {.outputs = {"y", "large"}, .inputGradients = {"x"}});
  // The loss scale must not show in what the user reads.
  Trainer trainer(compile(g, {.lossScaling = true}));

  const std::array<float, 3> values{5, 6, 7};
  const std::array<uint8_t, 3> keep{1, 0, 255};
  EXPECT_EQ(trainer.step({{"x", values}, {"keep", keep}}).loss, 38);
  EXPECT_EQ(trainer.output("y"), (Values{10, 0, 28}));
  EXPECT_EQ(trainer.output("large"), (Values{0, 0, 1}));
  EXPECT_EQ(trainer.gradient("x"), (Values{2, 0, 4}));
  EXPECT_EQ(trainer.gradient("weight"), (Values{5, 0, 7}));
}

TEST(Programs, ForwardOnlyAtAnotherBatchSizePredictsTheSameWithoutLabels) {
  Trainer trainer(compile(regression(3)));
  trainer.step(kBatch);
  const Values all = trainer.predict({{"x", kX}})["y"];

  Graph g;
  g.output("y", twoLayers(g, 1));
  Trainer predictor(compile(g), {.seed = 9});
  predictor.copyParameters(trainer);
  EXPECT_TRUE(near(predictor.predict({{"x", std::span(kX).last(4)}})["y"], {all[2]},
                   tolerance(f32, {.roundings = 4, .terms = 64})));
  EXPECT_TRUE(predictor.program().steps().empty());
  EXPECT_THROW(predictor.step(kBatch), InputError);
}

TEST(Programs, ALoadedOneTrainsToTheSameBits) {
  const ScratchFolder folder;
  const Program compiled = compile(regression(3));
  compiled.save(folder.path() / "model.ingot");
  Trainer original(compiled, {.seed = 5});
  Trainer loaded(Program::load(folder.path() / "model.ingot"), {.seed = 5});
  for (int step = 0; step < 3; ++step)
    EXPECT_EQ(loaded.step(kBatch).loss, original.step(kBatch).loss);
  EXPECT_TRUE(sameBits(allWeights(loaded), allWeights(original)));
}

TEST(Programs, AGraphCanGrowAfterItIsCompiled) {
  Graph g;
  const Tensor weight = g.root().parameter("weight", {}, init::constant(3));
  g.output("twice", 2 * weight);
  const Program first = compile(g);
  g.minimize(square(weight), SGD{.rate = 1});
  Trainer trainer(compile(g));
  trainer.step({});
  EXPECT_EQ(trainer.predict({})["twice"], Values{-6});
  EXPECT_EQ(Trainer(first).predict({})["twice"], Values{6});
}

TEST(Programs, ABadBatchIsNamedAndChangesNothing) {
  Trainer trainer(compile(regression(3)));
  const Values before = allWeights(trainer);
  const auto refusal = [&](const Batch& batch) { return errorOf([&] { trainer.step(batch); }); };
  EXPECT_TRUE(mentions(refusal({{"x", kX}}), {"target"}));
  EXPECT_TRUE(mentions(refusal({{"x", kTarget}, {"target", kTarget}}), {"x", "[3,4]"}));
  EXPECT_TRUE(mentions(refusal({{"x", Ids(12)}, {"target", kTarget}}), {"x", "f32", "i32"}));
  EXPECT_TRUE(sameBits(allWeights(trainer), before));
  EXPECT_EQ(trainer.step(kBatch).step, 1);
}

} // namespace
} // namespace ingot::test
