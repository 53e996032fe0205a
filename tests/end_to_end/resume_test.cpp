// A run that is saved and loaded goes on with the bits of one that never stopped.
#include "tests/support/device.h"
#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

#include <fstream>

namespace ingot::test {
namespace {

constexpr int64_t kRows = 4;
constexpr int64_t kWidth = 8;
constexpr int64_t kVocabulary = 16;

/// Small enough for the simulated GPU. It has dropout, a tied head, a loss that counts its targets
/// and a running statistic.
Graph tinyGraph(int64_t width = kWidth, const Optimizer& optimizer = AdamW{.rate = 0.01}) {
  Graph g;
  const Tensor x =
      nn::embedding(g.root() / "tokens", g.input("ids", i32, {kRows}), kVocabulary, width);
  const Tensor logits =
      nn::linear(nn::dropout(g.root() / "drop", x, 0.25) * 50, g.parameter("tokens/weight"));
  const Tensor level = g.root().state("level", g.root().full({}, 0, f32));
  const Step step = g.minimize(crossEntropy(logits, g.input("labels", i32, {kRows})), optimizer);
  step.assign(level, level + mean(x));
  return g;
}

/// Ten micro-batches a pass, with different numbers of targets.
class Samples {
public:
  explicit Samples(const Program& program)
      : data({{"ids", ids_}, {"labels", labels_}}, program, {.seed = 5}) {
    for (size_t i = 0; i < labels_.size(); i += 3)
      labels_[i] = -100;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      data.read(i, buffers_[i]);
      pass.push_back(buffers_[i].batch());
    }
  }

private:
  Ids ids_ = randomIds(10 * kRows, kVocabulary, 1);
  Ids labels_ = randomIds(10 * kRows, kVocabulary, 2);
  std::array<BatchBuffer, 10> buffers_;

public:
  MemoryData data;
  std::vector<Batch> pass;
};

/// What each step reported, and then all weights and state.
Values trace(Trainer& trainer, const Data& data, int64_t steps) {
  Values all;
  train(trainer, data, {.steps = steps, .microBatches = 2, .onStep = [&](const StepReport& step) {
                          all.insert(all.end(), {step.loss, step.rate, step.lossScale});
                        }});
  for (const Values& values : {allWeights(trainer), trainer.get("level")})
    all.insert(all.end(), values.begin(), values.end());
  return all;
}

class Resume : public testing::Test {
protected:
  const ScratchFolder folder;
  const std::filesystem::path saved = folder.path() / "saved";
};

TEST_F(Resume, InTheSecondPassOverTheDataAndInTheMiddleOfAStep) {
  const Program program = compile(tinyGraph(), onTestDevice({.precision = f16}));
  const Samples samples(program);
  const Schedule schedule = cosineSchedule({.rate = 0.01, .warmup = 3, .steps = 20});
  Trainer unbroken(program, {.seed = 1, .schedule = schedule});
  unbroken.setHyperparameter("loss_scale", 256);
  unbroken.setHyperparameter("scale_interval", 9);
  unbroken.setHyperparameter("scale_growth", 4096);
  unbroken.setHyperparameter("scale_hysteresis", 2);
  trace(unbroken, samples.data, 7);
  ASSERT_EQ(unbroken.save(saved).steps[0].hyperparameters.at("loss_scale"), 256);

  // The scale grows two steps after the checkpoint, and that overflows.
  Trainer resumed(program, {.seed = 2, .threads = 1, .schedule = schedule});
  resumed.load(saved);
  EXPECT_TRUE(sameBits(trace(resumed, samples.data, 18), trace(unbroken, samples.data, 18)));
  EXPECT_LT(resumed.save(saved).steps[0].updates, 17);

  for (Trainer* each : {&unbroken, &resumed})
    each->setHyperparameter("loss_scale", 256);
  const StepResult whole = unbroken.accumulate(samples.pass);
  ASSERT_FALSE(whole.skipped);
  resumed.advance(samples.pass, 2);
  resumed.evaluate(samples.pass[0]);
  resumed.advance(samples.pass, 5);
  EXPECT_EQ(resumed.save(saved).partial->done, 5);

  Trainer third(program, {.schedule = schedule});
  third.load(saved);
  EXPECT_TRUE(mentions(errorOf([&] { third.step(samples.pass[0]); }), {"5 of its 10"}));
  EXPECT_TRUE(mentions(errorOf([&] { third.advance(samples.pass, 5); }), {"cannot stop after 5"}));
  EXPECT_TRUE(mentions(errorOf([&] { third.setHyperparameter("loss_scale", 2); }), {"middle"}));
  const StepResult halves = third.accumulate(samples.pass);
  EXPECT_TRUE(sameBits({halves.loss, halves.gradNorm}, {whole.loss, whole.gradNorm}));
  EXPECT_TRUE(sameBits(third.gradient("tokens/weight"), unbroken.gradient("tokens/weight")));
  EXPECT_TRUE(sameBits(allWeights(third), allWeights(unbroken)));
  EXPECT_TRUE(sameBits(third.get("level"), unbroken.get("level")));

  // A bad index in the second half is named by its place in the whole step, and ends the step.
  std::vector<Batch> faulty = samples.pass;
  const Ids outside(kRows, kVocabulary);
  faulty[7][0] = {"ids", outside};
  EXPECT_TRUE(mentions(errorOf([&] { resumed.accumulate(faulty); }), {"in micro-batch 7"}));
  EXPECT_FALSE(resumed.partialStep());
  resumed.accumulate(samples.pass);
  EXPECT_TRUE(sameBits(allWeights(resumed), allWeights(unbroken)));
}

TEST_F(Resume, FromTheCpuOnTheTestDeviceAndInAnotherPrecision) {
  Trainer original(compile(tinyGraph()), {.seed = 1});
  const Samples samples(original.program());
  trace(original, samples.data, 3);
  original.save(saved, {.data = &samples.data});

  Trainer moved(compile(tinyGraph(), onTestDevice({.precision = f16})));
  moved.setHyperparameter("loss_scale", 2);
  moved.load(saved, {.data = &samples.data});
  EXPECT_EQ(moved.hyperparameter("loss_scale"), 65536);
  moved.setHyperparameter("loss_scale", 256);

  // Back again, no bit of any state is lost.
  moved.save(saved);
  Trainer back(original.program());
  back.load(saved);
  EXPECT_TRUE(sameBits(trace(back, samples.data, 5), trace(original, samples.data, 5)));
  trace(moved, samples.data, 5);
  EXPECT_TRUE(near(allWeights(moved), allWeights(original), 0x1p-8));

  moved.advance(samples.pass, 1);
  moved.save(saved);
  EXPECT_TRUE(mentions(errorOf([&] { back.load(saved); }), {"needs a program with it"}));
}

TEST_F(Resume, WeightsAloneSurviveAStepAtRateZero) {
  Trainer original(compile(tinyGraph(kWidth, SGD{.rate = 0.1})), {.seed = 1});
  const Samples samples(original.program());
  trace(original, samples.data, 2);
  original.save(saved);

  Trainer tuned(compile(tinyGraph(), {.precision = bf16}), {.seed = 2});
  EXPECT_TRUE(mentions(errorOf([&] { tuned.load(saved); }), {"lacks the optimizer's state"}));
  tuned.loadWeights(saved);
  EXPECT_TRUE(sameBits(tuned.get("level"), original.get("level")));
  tuned.setHyperparameter("rate", 0);
  EXPECT_EQ(tuned.step(samples.pass[0]).step, 1);
  EXPECT_TRUE(sameBits(allWeights(tuned), allWeights(original)));
}

TEST_F(Resume, UnderAnotherModelNamesTheFirstMismatch) {
  Trainer(compile(tinyGraph(), {.metadata = {{"width", "8"}}})).save(saved);
  Trainer wider(compile(tinyGraph(16), {.metadata = {{"width", "16"}}}));
  EXPECT_TRUE(mentions(errorOf([&] { wider.load(saved); }), {"'width' is 8 there and 16"}));
  for (const std::string& error : {errorOf([&] { wider.load(saved, {.changedKeys = {"width"}}); }),
                                   errorOf([&] { wider.loadWeights(saved); })})
    EXPECT_TRUE(mentions(error, {"'tokens/weight' is f32 [16,8] there and f32 [16,16]"}));
}

/// The fixture is what `again` was when the format was new.
TEST_F(Resume, FromVersionOneOfTheFormat) {
  const Program program = compile(tinyGraph(), {.lossScaling = true, .metadata = {{"width", "8"}}});
  const Samples samples(program);
  Trainer again(program, {.seed = 1});
  trace(again, samples.data, 3);
  again.advance(samples.pass, 4);

  Trainer stored(program);
  const CheckpointInfo info = stored.load("fixtures/checkpoint_v1", {.data = &samples.data});
  EXPECT_EQ(std::tuple(info.version, info.step, info.dataPosition), std::tuple(1, 3, 6));
  EXPECT_EQ(info.metadata.at("note"), "a fixture");
  EXPECT_NEAR(stored.accumulate(samples.pass).loss, again.accumulate(samples.pass).loss, 1e-4);
  EXPECT_TRUE(near(allWeights(stored), allWeights(again), 1e-4));
}

/// The most memory that the process has had since this was last called.
int64_t takePeakBytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  std::ofstream("/proc/self/clear_refs") << "5";
  return kibibytes * 1024;
}

TEST_F(Resume, TakesNoMemoryThatGrowsWithTheTensors) {
  Graph g;
  // Not a whole number of pieces.
  const Tensor weights = g.root().parameter("weights", {8'000'001}, init::uniform(-1, 1));
  g.minimize(sum(weights * weights), SGD{});
  Trainer trainer(compile(g));
  trainer.step({});
  const Values before = trainer.get("weights");
  takePeakBytes();
  const int64_t resting = takePeakBytes();
  trainer.save(saved);
  trainer.step({});
  trainer.load(saved);
  EXPECT_LT(takePeakBytes() - resting, static_cast<int64_t>(16_MiB));
  EXPECT_TRUE(sameBits(trainer.get("weights"), before));
}

} // namespace
} // namespace ingot::test
