#include "runtime/base/file.h"
#include "tests/runtime/heap_counter.h"
#include "tests/runtime/refusal.h"
#include "tests/runtime/toy_program.h"

#include <dlfcn.h>
#include <ingot/trainer.h>

#include <algorithm>
#include <cmath>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using Ids = std::vector<int32_t>;

class TrainerTest : public testing::Test {
protected:
  /// Makes the toy skip its steps, or take them again.
  void setFirstWeight(float value) {
    std::vector<float> weights = trainer.get("weights");
    weights[0] = value;
    trainer.set("weights", weights);
  }

  const Program program = pack(toyTraining());
  Trainer trainer{program, {.seed = 10, .threads = 3, .maxSkips = 3}};
  const Ids ids = {1, 1, 1, 1, 2, 255};
  const Batch batch = {{"ids", ids}};
};

TEST_F(TrainerTest, AllocatesExactlyThePlan) {
  for (const int threads : {0, 1, 2, 5})
    EXPECT_EQ(Trainer(program, {.threads = threads}).allocatedBytes(),
              program.plan({.threads = threads}).peakBytes);
}

TEST_F(TrainerTest, StartsFromFillsAndTheSeed) {
  EXPECT_THAT(trainer.get("frozen"), ElementsAre(7, 7));
  EXPECT_THAT(trainer.get("average"), ElementsAre(1.5, 1.5, 1.5));
  EXPECT_EQ(trainer.get("weights")[255], 265);
  EXPECT_THAT(trainer.gradient("weights"), testing::Each(0));
}

TEST_F(TrainerTest, StepsAndReports) {
  const StepResult result = trainer.step(batch);
  EXPECT_EQ(result.step, 1);
  EXPECT_EQ(result.loss, 10);
  EXPECT_EQ(result.gradNorm, 0.1F);
  EXPECT_EQ(result.rate, 0.5);
  EXPECT_FALSE(result.skipped);
  EXPECT_EQ(trainer.get("weights")[1], 11 - (0.5 * 4));
  EXPECT_THAT(trainer.gradient("frozen"), ElementsAre(0, 0));
}

TEST_F(TrainerTest, AccumulatesMicroBatchesUnderTheirOwnRandomStreams) {
  Trainer seeded(program, {.seed = (uint64_t{5} << 32U) + 9});
  const Ids twos(6, 2);
  seeded.step(batch);
  seeded.accumulate(std::vector<Batch>{batch, batch, {{"ids", twos}}, batch});
  EXPECT_EQ(seeded.gradient("weights")[2], (1 + 1 + 6 + 1) / 4.0);
  EXPECT_THAT(seeded.output("stream"), ElementsAre(9, 5, 1, 3));
}

TEST_F(TrainerTest, AStepAllocatesNothing) {
  trainer.setSchedule(cosineSchedule({.steps = 10}));
  const std::vector<Batch> microBatches = {batch, batch};
  const int64_t before = heapAllocations();
  trainer.step(batch, "train");
  trainer.accumulate(microBatches);
  EXPECT_EQ(heapAllocations(), before);
  trainer.get("weights");
  EXPECT_GT(heapAllocations(), before);
}

TEST_F(TrainerTest, BadFeedsAreRefusedBeforeAnythingRuns) {
  const Ids tooFew(5);
  const std::vector<float> floats(6);
  const std::pair<const char*, Batch> faults[] = {
      {"lacks the input 'ids', i32 [2,3]", {{"labels", ids}}},
      {"no input 'id'; it reads 'ids', 'labels'", {{"ids", ids}, {"id", ids}}},
      {"'ids' is i32, but it is fed f32", {{"ids", floats}}},
      {"takes 6 elements, but it is fed 5", {{"ids", tooFew}}},
      {"fed twice", {{"ids", ids}, {"ids", ids}}},
  };
  for (const auto& [message, bad] : faults)
    EXPECT_REFUSED(message, trainer.accumulate(std::vector{batch, bad}));
  EXPECT_REFUSED("at least one micro-batch", trainer.accumulate({}));
  EXPECT_THAT(trainer.gradient("weights"), testing::Each(0));
  EXPECT_EQ(trainer.stepsRun(), 0);
}

TEST_F(TrainerTest, ABadIndexNamesItsPositionAndChangesNothing) {
  const std::vector<float> weights = trainer.get("weights");
  const Ids bad = {0, 0, 0, 0, 300, -1};
  EXPECT_EQ(errorOf([&] { trainer.step({{"ids", bad}}); }),
            "toy.cpp:12: error: ids[1,1] is 300, outside [0, 256)");
  EXPECT_REFUSED("in micro-batch 1",
                 trainer.accumulate(std::vector<Batch>{batch, {{"ids", bad}}, batch}));
  EXPECT_EQ(trainer.get("weights"), weights);
  EXPECT_EQ(trainer.step(batch).step, 1);
  EXPECT_EQ(trainer.gradient("weights")[1], 4);
}

TEST_F(TrainerTest, TheScheduleWaitsOutSkippedSteps) {
  trainer.setSchedule([](int64_t updates) { return static_cast<double>(updates + 1); });
  EXPECT_EQ(trainer.step(batch).rate, 1);
  setFirstWeight(NAN);
  EXPECT_TRUE(trainer.step(batch).skipped);
  setFirstWeight(0);
  const StepResult result = trainer.step(batch);
  EXPECT_EQ(result.step, 3);
  EXPECT_EQ(result.rate, 2);

  trainer.setHyperparameter("rate", 0.25);
  EXPECT_EQ(trainer.step(batch).rate, 0.25);
}

TEST_F(TrainerTest, OnlyAnUnbrokenStreakOfSkipsEndsInAnError) {
  for (const float weight : {NAN, NAN, 0.0F, INFINITY, NAN}) {
    setFirstWeight(weight);
    trainer.step(batch);
  }
  EXPECT_THAT([&] { trainer.step(batch); },
              testing::ThrowsMessage<DivergenceError>(testing::HasSubstr("3 steps in a row")));
}

TEST_F(TrainerTest, HyperparametersAreChecked) {
  trainer.setHyperparameter("beta1", 0.75);
  EXPECT_REFUSED("in [0, 1)", trainer.setHyperparameter("beta1", 1 - 1e-12));
  EXPECT_REFUSED("finite", trainer.setHyperparameter("rate", 1e39));
  EXPECT_REFUSED("at least 0", trainer.setHyperparameter("rate", -1));
  EXPECT_REFUSED("it has 'beta1', 'rate'", trainer.setHyperparameter("loss_scale", 2));
  EXPECT_EQ(trainer.hyperparameter("beta1"), 0.75);

  trainer.setSchedule([](int64_t) { return NAN; });
  EXPECT_REFUSED("'rate' must be finite", trainer.step(batch));
  EXPECT_EQ(trainer.stepsRun(), 0);
}

TEST_F(TrainerTest, OnlyParametersAndUserStateCanBeSet) {
  trainer.set("average", std::vector<float>{1, 257, -2});
  EXPECT_THAT(trainer.get("average"), ElementsAre(1, 256, -2));
  EXPECT_REFUSED("takes 2 values, not 1", trainer.set("frozen", std::vector<float>{1}));
  EXPECT_REFUSED("no parameter or state '$rate'", trainer.get("$rate"));
  EXPECT_REFUSED("no parameter or state 'zebra'", trainer.get("zebra"));
  EXPECT_REFUSED("inputGradients", trainer.gradient("ids"));
  EXPECT_REFUSED("no output 'logits'", trainer.output("logits"));
}

TEST_F(TrainerTest, CopiesAllParametersOrNone) {
  Trainer copy(program);
  copy.copyParameters(trainer);
  EXPECT_EQ(copy.get("weights"), trainer.get("weights"));

  format::ProgramT other = toyTraining();
  stateNamed(other, "weights").tensor->shape = {16, 16};
  stateNamed(other, "frozen").fill = 8;
  EXPECT_REFUSED("'weights' [16,16] into 'weights' [256]",
                 copy.copyParameters(Trainer(pack(other))));
  EXPECT_THAT(copy.get("frozen"), ElementsAre(7, 7));
  EXPECT_REFUSED("'ema/frozen'", copy.copyParameters(trainer, "ema/"));
}

TEST_F(TrainerTest, SaysWhatAProgramWasNotCompiledFor) {
  EXPECT_REFUSED("Graph::output", trainer.predict(batch));
  EXPECT_REFUSED("forward-only", Trainer(pack(toySampling())).step(batch));
}

TEST(Feeds, AnyByteButZeroIsTrue) {
  std::vector<uint8_t> flags(5000);
  std::vector<float> expected(flags.size());
  for (size_t i = 0; i < flags.size(); ++i) {
    flags[i] = i % 251;
    expected[i] = i % 251 == 0 ? 0 : 1;
  }
  EXPECT_EQ(Trainer(pack(toyInputs())).predict({{"flags", flags}}).at("flags"), expected);
}

TEST(Loading, IsNotFooledByALibraryThatCameThroughTheSameDescriptor) {
  std::vector<uint8_t> stranger = std::move(toySampling().modules[0]->image);
  std::ranges::fill(std::ranges::search(stranger, std::string_view("predict")), 'x');
  void* handle = nullptr;
  {
    File file = File::inMemory("stranger");
    file.write(std::as_bytes(std::span(stranger)));
    handle = dlopen(("/proc/self/fd/" + std::to_string(file.descriptor())).c_str(), RTLD_NOW);
  }
  ASSERT_NE(handle, nullptr);
  ASSERT_EQ(dlsym(handle, "predict"), nullptr);
  EXPECT_NO_THROW(Trainer(pack(toySampling())));
  dlclose(handle);
}

} // namespace
} // namespace ingot::test
