// Pipelines with the rest of the trainer.

#include "tests/pipelines/experiment.h"
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <limits>

namespace ingot::test {
namespace {

/// Three layers with running statistics, a skip connection, a kept output and two shapes.
Graph layeredModel() {
  Graph g;
  const auto loss = [&](const Scope& s, int64_t time, bool isFirst) {
    const Tensor ids = g.input("ids", i32, {2, time});
    const Tensor first = nn::dropout(s / "dropout", nn::embedding(s / "tokens", ids, 7, 16), 0.25);
    Tensor x = first;
    for (const int layer : {0, 1, 2})
      x = tanh(nn::batchNorm(s / layer / "norm", nn::linear(s / layer / "dense", x, 16)));
    const Tensor logits = nn::linear(s / "head", x + first, 7);
    if (isFirst)
      g.output("logits", logits);
    return crossEntropy(logits, g.input("labels", i32, {2, time}));
  };
  g.minimize(loss(g.root(), 3, true), AdamW{.rate = 0.01})
      .addShape("short", loss(g.root().reuse("short"), 2, false));
  return g;
}

const Ids kLong = {1, 2, 3, 4, 5, 6};
const Ids kOther = {6, 0, 2, 2, 1, 1};
const Ids kShort = {6, 0, 2, 3};

std::vector<Batch> longBatches() {
  return {{{"ids", kLong}, {"labels", kOther}},
          {{"ids", kOther}, {"labels", kLong}},
          {{"ids", kLong}, {"labels", kLong}}};
}

TEST(Pipeline, TwoShapesStatisticsPredictionsAndBadInputAreAsOnOneRank) {
  if (ranOnRanks({2}))
    return;
  const Graph graph = layeredModel();
  Trainer alone(compileOnce(graph));
  Trainer staged(compileOnce(graph, {.sharding = pipelineOf(2, PipelineSchedule::interleaved)}));
  const std::vector<Batch> batches = longBatches();
  const Batch cut = {{"ids", kShort}, {"labels", kShort}};
  EXPECT_EQ(staged.accumulate(batches).loss, alone.accumulate(batches).loss);
  EXPECT_EQ(staged.step(cut, "short").gradNorm, alone.step(cut, "short").gradNorm);
  EXPECT_EQ(staged.gradient("1/dense/weight"), alone.gradient("1/dense/weight"));

  const Ids bad = {1, 2, 3, 4, 7, 6};
  for (const Batch& batch :
       {Batch{{"ids", bad}, {"labels", kLong}}, Batch{{"ids", kLong}, {"labels", bad}}}) {
    const std::vector<Batch> spoilt = {batches[0], batch};
    EXPECT_TRUE(mentions(errorOf([&] { staged.accumulate(spoilt); }),
                         {"[1,1] is 7, outside [0, 7), in micro-batch 1"}));
  }
  for (Trainer* trainer : {&alone, &staged}) {
    trainer->set("2/dense/bias", Values(16, 0.5));
    trainer->advance(batches, 2);
    trainer->accumulate(batches);
  }
  EXPECT_TRUE(sameBits(allWeights(staged), allWeights(alone)));
  for (const char* statistic : {"0/norm/running_mean", "2/norm/running_variance"})
    EXPECT_EQ(staged.get(statistic), alone.get(statistic));
  EXPECT_EQ(staged.predict({{"ids", kLong}}), alone.predict({{"ids", kLong}}));
  EXPECT_EQ(staged.evaluate(cut, "short").loss, alone.evaluate(cut, "short").loss);
}

TEST(LongPipeline, AnOverflowOnOneStageSkipsTheStepOnAll) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  Tensor x = g.input("x", f32, {2, 4});
  for (const int layer : {0, 1, 2, 3})
    x = nn::linear(g.root() / layer, x, 4);
  g.output("y", x);
  g.minimize(sum(x), SGD{.rate = 0.1}, {.outputs = {"y"}, .inputGradients = {"x"}});
  Trainer alone(compileOnce(g, {.precision = f16}));
  Trainer staged(compileOnce(g, {.precision = f16, .sharding = pipelineOf(2)}));
  const Values ones(8, 1);
  const Values infinite(8, std::numeric_limits<float>::infinity());
  int skipped = 0;
  for (const Values& input : {ones, ones, infinite, ones, ones}) {
    const StepResult expected = alone.step({{"x", input}});
    const StepResult actual = staged.step({{"x", input}});
    EXPECT_EQ(actual.skipped, expected.skipped);
    EXPECT_EQ(actual.lossScale, expected.lossScale);
    skipped += actual.skipped ? 1 : 0;
  }
  EXPECT_TRUE(skipped > 0 && skipped < 5);
  EXPECT_TRUE(sameBits(allWeights(staged), allWeights(alone)));
  EXPECT_EQ(staged.output("y"), alone.output("y"));
  EXPECT_EQ(staged.gradient("x"), alone.gradient("x"));
}

TEST(LongPipeline, ACheckpointGoesOnUnderAnyOtherLayout) {
  // The ranks inherit the folder of the process that launches them.
  const ScratchFolder scratch;
  setenv("INGOT_TEST_FOLDER", scratch.path().c_str(), /*overwrite=*/isLaunched() ? 0 : 1);
  if (ranOnRanks({4}))
    return;
  const std::filesystem::path folder = std::getenv("INGOT_TEST_FOLDER");
  Experiment gpt("gpt-tiny");
  gpt.microBatches = 4;
  const std::vector<Sharding> layouts = {pipelineOf(4),
                                         {.ranks = 4, .zero = 3},
                                         pipelineOf(2, PipelineSchedule::interleaved, 3),
                                         pipelineOf(2, PipelineSchedule::zeroBubble, 1)};
  Trainer unbroken = gpt.start({.precision = bf16});
  for (size_t leg = 0; leg < layouts.size(); ++leg) {
    Trainer trainer = gpt.start({.precision = bf16, .sharding = layouts[leg]});
    if (leg > 0)
      trainer.load(folder / std::to_string(leg - 1));
    EXPECT_TRUE(sameBits(gpt.trace(trainer), gpt.trace(unbroken))) << leg;
    // The last one is saved in the middle of a step.
    if (leg + 2 == layouts.size())
      trainer.advance(gpt.batchesFor(trainer), 1);
    trainer.save(folder / std::to_string(leg));
  }
}

void expectTheBitsOfOneRank(const Experiment& experiment, CompileOptions options,
                            const Sharding& sharding) {
  const Values alone = experiment.trace({.precision = options.precision, .frozen = options.frozen});
  options.sharding = sharding;
  EXPECT_TRUE(sameBits(experiment.trace(options), alone));
}

TEST(LongPipeline, PlansAndOptimizersChangeNoBit) {
  if (ranOnRanks({2}))
    return;
  const Experiment llama("llama-tiny");
  expectTheBitsOfOneRank(llama, {.precision = bf16, .fusion = false}, pipelineOf(2));
  expectTheBitsOfOneRank(llama, {.precision = bf16, .recompute = Recompute::selective},
                         pipelineOf(2, PipelineSchedule::interleaved));
  expectTheBitsOfOneRank(llama, {.precision = bf16, .offload = {true, true}},
                         pipelineOf(2, PipelineSchedule::zeroBubble));
  expectTheBitsOfOneRank(Experiment("gpt-tiny", {}, averaged(Muon{.rate = 0.01})),
                         {.precision = bf16, .offload = {.optimizer = true}}, pipelineOf(2));
}

TEST(LongPipeline, ItChangesNoBitOfTensorOrExpertParallelism) {
  if (ranOnRanks({4}))
    return;
  // The other layout has two more data ranks in place of the stages.
  const auto expectSame = [](Experiment experiment, Sharding sharding) {
    experiment.microBatches = 4;
    const Values expected = experiment.trace({.precision = bf16, .sharding = sharding});
    sharding.pipelineParallel = 2;
    for (const PipelineSchedule schedule : kSchedules) {
      sharding.pipelineSchedule = schedule;
      const Values actual = experiment.trace({.precision = bf16, .sharding = sharding});
      EXPECT_TRUE(sharding.expertParallel > 1 ? near(actual, expected, tolerance(bf16))
                                              : sameBits(actual, expected));
    }
  };
  expectSame(Experiment("gpt-tiny"), {.ranks = 4, .tensorParallel = 2, .sequenceParallel = true});
  expectSame(Experiment("moe-tiny", {}, SGD{.rate = 0.1}), {.ranks = 4, .expertParallel = 2});
}

TEST(LongPipeline, ADecoderWithoutAStepKeepsEachCacheOnItsStage) {
  if (ranOnRanks({2}))
    return;
  models::ZooModel model = smallModel("llama-tiny");
  model.set("seq", "64");
  Graph g;
  model.addDecoder(g, {.context = 64, .batch = 2, .prefill = {8}});
  const auto logitsOf = [](Trainer& trainer) {
    Decoder decoder(trainer);
    std::vector<Ids> texts = {{1, 2, 3, 4, 5}, {7, 9}};
    decoder.logits(texts);
    texts[1].push_back(11);
    const std::span<const float> logits = decoder.logits(texts);
    return Values(logits.begin(), logits.end());
  };
  Trainer alone(compileOnce(g));
  Trainer staged(compileOnce(g, {.sharding = pipelineOf(2)}));
  EXPECT_TRUE(sameBits(logitsOf(staged), logitsOf(alone)));
  EXPECT_LT(staged.program().plan().stateBytes, 0.7 * alone.program().plan().stateBytes);
}

} // namespace
} // namespace ingot::test
