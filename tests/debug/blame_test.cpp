// Planted faults, each traced to its line, and the doctor's view of such models.

#include "tests/ranks/launch.h"
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <ingot/debug.h>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Phase = Blame::Phase;

constexpr int kElements = 4 * 8;
/// f16 holds one, but not a sum of eight.
constexpr float kLarge = 3e4;

constexpr unsigned kInputLine = __LINE__ + 1;
Tensor inputOf(Graph& graph) { return graph.input("x", f32, {4, 8}); }

/// A model of the input "x", with a fault that is planted on one line.
struct Planted {
  Tensor plant(const Tensor& value, Here here = Here::current()) {
    line = here.line();
    return value;
  }

  Trainer start(const CompileOptions& options = {.precision = f16}) const {
    Trainer trainer(compile(graph, onTestDevice(options)), {.seed = 1, .threads = 1});
    if (options.precision == f16)
      trainer.setHyperparameter("loss_scale", 1);
    for (const std::string& path : large)
      trainer.set(path, Values(64, kLarge));
    return trainer;
  }

  std::vector<Batch> batches() const {
    std::vector<Batch> all;
    all.reserve(inputs.size());
    for (const Values& values : inputs)
      all.push_back({{"x", values}});
    return all;
  }

  /// Runs a step, which must be skipped.
  Blame blameOn(Trainer& trainer, const BlameOptions& options = {}) const {
    const StepResult result = trainer.accumulate(batches());
    const Blame found = blame(Replay::skipped(trainer, result, batches()), options).value();
    EXPECT_THAT(found.file, EndsWith("blame_test.cpp"));
    EXPECT_EQ(found.line, line) << toString(found);
    EXPECT_EQ(found.step, result.step);
    return found;
  }

  void expectCuredBy(const std::vector<std::string>& regions) const {
    const StepResult result = start({.precision = f16, .fp32 = regions}).accumulate(batches());
    EXPECT_FALSE(result.skipped);
    EXPECT_GT(result.gradNorm, 0);
  }

  Graph graph;
  Scope root = graph.root();
  Tensor x = inputOf(graph);
  unsigned line = 0;
  /// Weights of [8, 8].
  std::vector<std::string> large;
  std::vector<Values> inputs = {Values(kElements, 1)};
};

void plantForwardOverflow(Planted& p) {
  const Tensor h = recompute([&] {
    const Tensor up = p.plant(nn::linear(p.root / "up", p.x, 8));
    return square(up * 1e-5);
  });
  p.graph.minimize(mean(nn::linear(p.root / "head", h, 8)), SGD{.rate = 0.1});
  p.large = {"up/weight"};
}

/// Each weight's gradient is an element of "x", and moves by the sign of their sum so far, raised
/// by the hyperparameter "lift".
void plantZeroByZero(Planted& p) {
  const auto signOfSum = [&](Update& update) {
    const Tensor total = update.state("total");
    update.assign(total, total + update.gradient);
    const Tensor lifted = total + update.gradient + update.hyperparameter("lift", 0);
    return update.weight - p.plant(lifted / abs(lifted));
  };
  const Tensor row = slice(reshape(p.x, {kElements}), 0, 0, 5);
  const Tensor w = p.root.parameter("w", {5}, init::zeros());
  p.graph.minimize(sum(w * row) + p.root.parameter("scalar", {}, init::zeros()),
                   {.rule = signOfSum});
}

void expectTheRuleToBeBlamed(const CompileOptions& options) {
  Planted p;
  plantZeroByZero(p);
  Trainer trainer = p.start(options);
  EXPECT_FALSE(trainer.accumulate(p.batches()).skipped);
  EXPECT_FALSE(blame(Replay::next(trainer, p.batches())));
  // Only the rule's state and its hyperparameter together make this 0.
  trainer.setHyperparameter("lift", 2);
  p.inputs[0][3] = -3;
  const Blame found = p.blameOn(trainer);
  EXPECT_EQ(found.op, "div");
  EXPECT_EQ(found.phase, Phase::update);
  EXPECT_EQ(trainer.get("w"), Values(5, -1));
  EXPECT_EQ(trainer.get("scalar"), Values{-1});
  if (options.sharding.ranks > 1)
    return;
  const ScratchFolder folder;
  Replay::next(trainer, p.batches()).save(folder.path() / "replay");
  EXPECT_EQ(blame(Replay::load(folder.path() / "replay")).value().line, p.line);
  p.inputs[0][3] = -4;
  EXPECT_FALSE(trainer.accumulate(p.batches()).skipped);
  EXPECT_EQ(trainer.get("w"), (Values{-2, -2, -2, 0, -2}));
}

TEST(Blaming, NamesAnOptimizersZeroByZeroWhichChangesNoWeight) { expectTheRuleToBeBlamed({}); }

TEST(Blaming, NamesAForwardOverflowAndCuresIt) {
  Planted p;
  plantForwardOverflow(p);
  Trainer trainer = p.start();
  const Blame found = p.blameOn(trainer);
  EXPECT_EQ(found.op, "matmul");
  EXPECT_EQ(found.path, "up");
  EXPECT_EQ(found.phase, Phase::forward);
  EXPECT_EQ(found.result.positiveInfinities, kElements);
  EXPECT_THAT(found.inputs, testing::Contains(testing::Field(&Contents::greatest, kLarge)));
  EXPECT_THAT(found.fp32, ElementsAre("up"));
  EXPECT_THAT(toString(found), HasSubstr("sound with --fp32 up"));
  p.expectCuredBy(found.fp32);
}

TEST(Blaming, NamesABackwardOverflowAndCuresIt) {
  Planted p;
  const Tensor h = nn::linear(p.root / "body", p.x, 8);
  const Tensor y = p.plant(nn::linear(p.root / "head", h, 8));
  p.graph.minimize(sum(y), SGD{.rate = 0.1});
  p.large = {"head/weight"};
  p.inputs = {Values(kElements, 1e-3)};
  Trainer trainer = p.start();
  EXPECT_TRUE(std::isfinite(trainer.evaluate(p.batches().front()).loss));
  const Blame found = p.blameOn(trainer);
  EXPECT_EQ(found.path, "head");
  EXPECT_EQ(found.phase, Phase::backward);
  // The gradient that the head hands on is too large for the body as well.
  EXPECT_THAT(found.fp32, UnorderedElementsAre("head", "body"));
  p.expectCuredBy(found.fp32);
}

TEST(Blaming, NamesALogOfZeroWithTheStepsOwnDropout) {
  Planted p;
  const Tensor kept = nn::dropout(p.root / "drop", p.x, 0.5);
  const Tensor logs = p.plant(log(kept));
  p.graph.output("kept", kept);
  p.graph.minimize(mean(nn::linear(p.root / "head", logs, 8)), SGD{.rate = 0.1},
                   {.outputs = {"kept"}});
  Trainer trainer = p.start();
  for (const bool findCure : {true, false}) {
    const Blame found = p.blameOn(trainer, {.findCure = findCure});
    EXPECT_EQ(found.op, "log");
    EXPECT_EQ(found.inputs.at(0).least, 0);
    EXPECT_EQ(found.result.negativeInfinities, std::ranges::count(trainer.output("kept"), 0.0F));
    EXPECT_THAT(found.fp32, IsEmpty());
  }
}

TEST(Blaming, NamesANaNInTheInput) {
  Planted p;
  p.graph.minimize(sum(p.x * p.root.parameter("gain", {8}, init::ones())), SGD{.rate = 0.1});
  p.line = kInputLine;
  p.inputs.resize(3, p.inputs.front());
  p.inputs[1][5] = NAN;
  Trainer trainer = p.start({});
  const Blame found = p.blameOn(trainer);
  EXPECT_EQ(found.op, "input 'x'");
  EXPECT_EQ(found.microBatch, 1);
  EXPECT_EQ(found.result.nans, 1);
}

TEST(Blaming, TakesNoMaskForAFault) {
  Planted p;
  const Tensor gain = p.root.parameter("gain", {8}, init::ones());
  // Masks of both kinds come first, and are still there where the fault joins them.
  const Tensor masked = where(p.x > 0, gain, -HUGE_VAL) + minimum(p.x, 0);
  const Tensor fault = p.plant(sqrt(2 - maximum(p.x, 0)));
  p.graph.minimize(sum(square(softmax(masked + fault))), SGD{.rate = 0.1});
  p.inputs[0][0] = -INFINITY;
  Trainer trainer = p.start({});
  EXPECT_FALSE(blame(Replay::next(trainer, p.batches())).has_value());
  p.inputs[0][9] = 5;
  const Blame found = p.blameOn(trainer);
  EXPECT_EQ(found.op, "sqrt");
  EXPECT_EQ(found.result.nans, 1);
}

TEST(Blaming, ASavedStepIsBlamedAlike) {
  Planted p;
  plantForwardOverflow(p);
  Trainer trainer = p.start();
  const ScratchFolder folder;
  EXPECT_THAT(errorOf([&] { Replay::load(folder.path()); }), HasSubstr("no step to replay"));
  const StepResult first = trainer.accumulate(p.batches());
  const StepResult second = trainer.accumulate(p.batches());
  EXPECT_THAT(errorOf([&] { Replay::skipped(trainer, first, p.batches()); }),
              HasSubstr("only the latest"));
  const Replay live = Replay::skipped(trainer, second, p.batches());
  live.save(folder.path());
  EXPECT_EQ(toString(blame(Replay::load(folder.path()), {.findCure = false}).value()),
            toString(blame(live, {.findCure = false}).value()));
}

#ifdef INGOT_HAS_MPI
// The padding of a shard has no gradient, and its 0 / 0 is no fault.
TEST(BlamingOnRanks, NamesAnOptimizersZeroByZero) {
  if (!ranOnRanks({2}))
    expectTheRuleToBeBlamed({.sharding = {.ranks = 2, .zero = 3}});
}

TEST(BlamingOnRanks, LooksIntoAPipelinesStepAsIntoOneRanks) {
  if (ranOnRanks({2}))
    return;
  Planted p;
  plantForwardOverflow(p);
  Trainer alone = p.start();
  Trainer staged = p.start({.precision = f16, .sharding = {.ranks = 2, .pipelineParallel = 2}});
  EXPECT_EQ(diagnose(Replay::next(staged, p.batches())).fp32Loss,
            diagnose(Replay::next(alone, p.batches())).fp32Loss);
  const Blame found = p.blameOn(staged);
  const Blame expected = p.blameOn(alone);
  EXPECT_EQ(found.result, expected.result);
  EXPECT_EQ(found.fp32, expected.fp32);
}

TEST(BlamingOnRanks, NamesTheOneRankAtFault) {
  if (ranOnRanks({2}))
    return;
  Planted p;
  const Tensor logs = p.plant(log(p.x));
  p.graph.minimize(mean(nn::linear(p.root / "head", logs, 8)), SGD{.rate = 0.1});
  p.inputs.resize(2, p.inputs.front());
  p.inputs[1][3] = thisRank() == 1 ? 0 : 1;
  Trainer trainer = p.start({.sharding = {.ranks = 2, .zero = 3}});
  const Blame found = p.blameOn(trainer);
  EXPECT_EQ(found.rank, 1);
  EXPECT_EQ(found.microBatch, 3);
  EXPECT_EQ(found.result.negativeInfinities, 1);
}
#endif

TEST(Doctor, PutsTheLayerThatOverflowsFirst) {
  Planted p;
  plantForwardOverflow(p);
  const Trainer trainer = p.start();
  const Diagnosis diagnosis = diagnose(Replay::next(trainer, p.batches()));
  EXPECT_FALSE(std::isfinite(diagnosis.loss));
  EXPECT_TRUE(std::isfinite(diagnosis.fp32Loss));
  EXPECT_EQ(diagnosis.layers.at(0).name, "up");
  EXPECT_EQ(diagnosis.layers.at(0).overflows, kElements);
  EXPECT_EQ(diagnosis.layers.at(1).overflows, 0);
}

TEST(Doctor, FindsFlushedGradientsAndMeasuresErrors) {
  Planted p;
  const Tensor plain = nn::linear(p.root / "plain", p.x, 8);
  const Tensor faint = nn::linear(p.root / "faint", p.x, 8);
  p.graph.minimize(sum(square(plain)) + 1e-14 * sum(square(faint)), SGD{.rate = 0.1});
  p.inputs = {randomValues(kElements, 1)};
  Trainer trainer = p.start();
  trainer.setHyperparameter("loss_scale", 0x1p16);
  const Diagnosis diagnosis = diagnose(Replay::next(trainer, p.batches()));

  StepResult settled = {.skipped = true};
  while (settled.skipped)
    settled = trainer.accumulate(p.batches());
  EXPECT_LT(diagnosis.lossScale, 0x1p16);
  EXPECT_EQ(diagnosis.lossScale, settled.lossScale);
  EXPECT_EQ(diagnosis.loss, settled.loss);

  EXPECT_EQ(diagnosis.layers.at(0).name, "faint");
  EXPECT_EQ(diagnosis.layers.at(0).flushed, 1);
  const auto sound = std::ranges::find(diagnosis.layers, "plain", &LayerHealth::name);
  ASSERT_NE(sound, diagnosis.layers.end());
  EXPECT_EQ(sound->flushed, 0);
  for (const double error : {sound->error, sound->addedError, sound->gradientError}) {
    EXPECT_GT(error, tolerance(f32));
    EXPECT_LT(error, tolerance(f16, {.roundings = 4}));
  }
}

} // namespace
} // namespace ingot::test
