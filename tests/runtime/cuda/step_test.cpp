#include "tests/runtime/cuda/launches.h"
#include "tests/runtime/cuda/toy_programs.h"
#include "tests/runtime/heap_counter.h"
#include "tests/runtime/refusal.h"

#include <ingot/trainer.h>

#include <numeric>
#include <thread>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ids = std::vector<int32_t>;

const Ids kOnes = {1, 1, 1, 1, 2, 255};
const Ids kThrees(6, 3);

class SimulatedStep : public testing::Test {
protected:
  const Program program = pack(gpuTraining());
  Trainer trainer{program, {.seed = (uint64_t{5} << 32U) + 10}};
  const Batch ones = {{"ids", kOnes}};
  const Batch threes = {{"ids", kThrees}};
};

TEST_F(SimulatedStep, AllocatesExactlyThePlan) {
  const Plan plan = program.plan();
  EXPECT_EQ(trainer.allocatedBytes(), plan.peakBytes);
  EXPECT_EQ(plan.activationBytes, gpuTraining().spaces[0]->transient_bytes + 512);
}

TEST_F(SimulatedStep, StartsFromFillsAndTheSeed) {
  EXPECT_THAT(trainer.get("average"), ElementsAre(1.5, 1.5, 1.5));
  EXPECT_THAT(trainer.get("switches"), ElementsAre(1, 1, 1));
  EXPECT_THAT(trainer.gradient("weights"), testing::Each(0));
  EXPECT_EQ(trainer.get("weights")[255], 265);
}

TEST_F(SimulatedStep, MovesATensorOfSeveralPieces) {
  std::vector<float> values(800'000);
  std::iota(values.begin(), values.end(), 0);
  trainer.set("big", values);
  EXPECT_TRUE(sameBits(trainer.get("big"), values));
}

TEST_F(SimulatedStep, EachReplaySeesItsOwnInputsRateAndStream) {
  const StepResult first = trainer.step(ones);
  EXPECT_THAT((std::array{first.loss, first.gradNorm, first.lossScale, first.rate}),
              ElementsAre(1, 0.25, 8, 0.5));
  trainer.setSchedule([](int64_t /*updates*/) { return 2.0; });
  EXPECT_EQ(trainer.step(threes).loss, 3);
  EXPECT_THAT(trainer.output("stream"), ElementsAre(10, 5, 1, 0));
  EXPECT_EQ(trainer.accumulate(std::vector{ones, threes, threes}).loss, 7);
  EXPECT_THAT(trainer.output("stream"), ElementsAre(10, 5, 2, 2));
  EXPECT_EQ(trainer.step(ones).loss, 1);
  EXPECT_EQ(trainer.get("weights")[3], 13 - (2 * 6) - (2 * 12 / 3.0));
}

TEST_F(SimulatedStep, StagesTheNextStepWhileTheGpuStillHasToReadThisOne) {
  trainer.stage({&ones, 1});
  for (const float expected : {1, 3, 1, 3}) {
    const auto stageOther = [&] { trainer.stage({expected == 1 ? &threes : &ones, 1}); };
    EXPECT_EQ(trainer.runStaged(stageOther).loss, expected);
  }
  EXPECT_THROW(trainer.runStaged([] { throw std::logic_error("the caller's"); }), std::logic_error);
  EXPECT_EQ(trainer.stepsRun(), 5);
  EXPECT_REFUSED("no step is staged", trainer.runStaged());
}

TEST_F(SimulatedStep, ABadIndexInAnyMicroBatchChangesNothing) {
  const Ids bad = {0, 0, 0, 0, 256, -1};
  const std::vector<float> before = trainer.get("weights");
  trainer.setSchedule([](int64_t /*updates*/) { return 2.0; });
  EXPECT_REFUSED("toy.cpp:12: error: ids[1,1] is 256, outside [0, 256), in micro-batch 1",
                 trainer.accumulate(std::vector<Batch>{ones, {{"ids", bad}}, ones}));
  EXPECT_EQ(trainer.get("weights"), before);
  EXPECT_EQ(trainer.hyperparameter("rate"), 0.5);
  EXPECT_EQ(trainer.accumulate(std::vector{ones, ones, ones}).step, 1);
  EXPECT_EQ(trainer.get("weights")[1], 11 - (2 * 4));
}

TEST_F(SimulatedStep, OneGridRunsSeveralCallsOnBooleansOfZeroAndOne) {
  const std::vector<uint8_t> flags = {0, 7, 0, 0, 255, 1, 1, 0};
  EXPECT_THAT(trainer.predict({{"flags", flags}}).at("flags"), ElementsAre(1, 1, 1, 0, 0, 1, 0, 0));
}

TEST_F(SimulatedStep, AllocatesNothingOnceWarm) {
  const std::vector<Batch> both = {ones, threes};
  const auto allocationsOfAStep = [&] {
    const int64_t before = ownHeapAllocations();
    trainer.accumulate(both);
    return ownHeapAllocations() - before;
  };
  EXPECT_GT(allocationsOfAStep(), 0);
  EXPECT_EQ(allocationsOfAStep(), 0);
}

TEST_F(SimulatedStep, ATrainerMayMoveBetweenThreads) {
  std::jthread([&] { EXPECT_EQ(trainer.step(ones).loss, 1); }).join();
  std::jthread([last = std::move(trainer)]() mutable {
    const Trainer dying = std::move(last);
    EXPECT_EQ(dying.get("weights")[1], 9);
  }).join();
}

auto launchesOfTenSteps(size_t microBatches) {
  return launchesOf([&] {
    Trainer trainer(pack(gpuTraining()));
    for (int step = 0; step < 10; ++step)
      trainer.accumulate(std::vector<Batch>(microBatches, {{"ids", kOnes}}));
  });
}

TEST(SimulatedGraph, AStepLaunchesAGraphForEachEntryThatItRunsAndWaitsOnce) {
  const auto counts = launchesOfTenSteps(3);
  // A step has seven, and one more initialises the weights.
  EXPECT_EQ(counts.at("cuGraphLaunch"), 71);
  EXPECT_EQ(counts.at("accumulate"), 30);
  // And the device and its routines each wait once before they go: four for the step, and five
  // entries.
  EXPECT_EQ(counts.at("cuStreamSynchronize"), 21);
}

TEST(SimulatedGraph, ItsSizeDoesNotGrowWithTheMicroBatches) {
  // A node for each kernel of `initialize`, `count`, `accumulate` and `apply`.
  for (const size_t microBatches : {1, 2, 32})
    EXPECT_EQ(launchesOfTenSteps(microBatches).at("graph-nodes"), 6);
}

TEST(SimulatedFault, SaysHowToNameItsKernel) {
  format::ProgramT tables = gpuTraining();
  // The tasks beyond the arena's end fault.
  tables.entries[2]->commands[2]->action.AsLaunch()->calls[0]->tasks = 1 << 22U;
  const Program program = pack(tables);
  const auto failure = [&] {
    return errorOf<Error>([&] { Trainer(program).step({{"ids", kOnes}}); });
  };
  EXPECT_THAT(failure(), HasSubstr("to name the kernel, run again with CUDA_LAUNCH_BLOCKING=1"));
  const Knob blocking("CUDA_LAUNCH_BLOCKING", "1");
  EXPECT_THAT(failure(),
              testing::ContainsRegex("ILLEGAL_ADDRESS .*, in the kernel copy .toy.cpp:12"));
  EXPECT_EQ(Trainer(pack(gpuTraining())).accumulate(std::vector<Batch>(3, {{"ids", kThrees}})).loss,
            9);
}

} // namespace
} // namespace ingot::test
