// What the compiler makes of a pipeline, and what the loader refuses. Nothing here runs.

#include "runtime/program/schedule.h"
#include "tests/support/expectations.h"

#include <ingot/ingot.h>

#include <numeric>

namespace ingot::test {
namespace {

constexpr int kLayers = 8;
constexpr int64_t kRows = 256;
constexpr int64_t kWidth = 128;

Graph equalLayers(int layers = kLayers) {
  Graph g;
  Tensor x = g.input("x", f32, {kRows, kWidth});
  for (int layer = 0; layer < layers; ++layer) {
    const Scope s = g.root() / layer;
    x += nn::linear(s / "down", tanh(nn::linear(s / "up", x, 4 * kWidth)), kWidth);
  }
  g.minimize(mean(square(x)), AdamW{});
  return g;
}

const Program& fourStages() {
  static const Program kProgram =
      compile(equalLayers(), {.sharding = {.ranks = 4, .pipelineParallel = 4}});
  return kProgram;
}

TEST(PipelineProgram, EqualLayersAreSharedEquallyAndOnlyTheResidualTravels) {
  const format::Program& root = rootOf(fourStages());
  for (int layer = 0; layer < kLayers; ++layer) {
    for (const char* name : {"/up/weight", "/down/bias"}) {
      const auto& stages = items(findState(root, std::to_string(layer) + name)->stages());
      EXPECT_EQ(std::vector(stages.begin(), stages.end()), std::vector<uint32_t>(1, layer / 2));
    }
  }
  const format::Schedule& schedule =
      *root.entries()->Get(root.steps()->Get(0)->accumulate())->schedule();
  EXPECT_EQ(schedule.messages()->size(), 6);
  for (const format::Message* message : *schedule.messages())
    EXPECT_EQ(bytesOf(*message), kRows * kWidth * sizeof(float));
  for (uint32_t stage = 0; stage < 4; ++stage)
    EXPECT_EQ(schedule.slots()->Get(stage)->count(), 4 - stage);
}

TEST(PipelineProgram, ATiedHeadLeavesEachLayerOnOneStageUnderSequenceParallelismToo) {
  Graph g;
  const models::GptConfig config = {.layers = 8, .heads = 2, .width = 128, .vocab = 65, .seq = 64};
  g.minimize(crossEntropy(models::gpt(g.root(), g.input("ids", i32, {4, 64}), config),
                          g.input("labels", i32, {4, 64})),
             AdamW{});
  CompileOptions options = {.precision = bf16};
  options.sharding = {
      .ranks = 8, .tensorParallel = 2, .sequenceParallel = true, .pipelineParallel = 4};
  options.planOnly = true;
  const Program program = compile(g, options);
  const auto stagesOf = [&](const std::string& path) {
    const auto& stages = items(findState(rootOf(program), path)->stages());
    return std::vector(stages.begin(), stages.end());
  };
  EXPECT_EQ(stagesOf("tokens/weight"), (std::vector<uint32_t>{0, 3}));
  for (const uint32_t stage : {0, 1, 2, 3})
    EXPECT_EQ(stagesOf("block/" + std::to_string((2 * stage) + 1) + "/attn/qkv/weight"),
              std::vector{stage});
  // Between neighbours goes a rank's half of the residual, in 16 bits.
  const format::Program& root = rootOf(program);
  const format::Schedule& schedule =
      *root.entries()->Get(root.steps()->Get(0)->accumulate())->schedule();
  const auto isResidual = [](const auto* message) { return bytesOf(*message) == 4 * 32 * 128 * 2; };
  EXPECT_EQ(std::count_if(schedule.messages()->begin(), schedule.messages()->end(), isResidual), 6);
}

TEST(PipelineProgram, TheLoaderRefusesWhatCouldDeadlock) {
  const auto errorWith = [](const std::function<void(format::ScheduleT&)>& spoil) {
    const std::unique_ptr<format::ProgramT> program(rootOf(fourStages()).UnPack());
    spoil(*program->entries[program->steps[0]->accumulate]->schedule);
    return errorOf([&] { packed(*program); });
  };
  const auto setTick = [](format::Task& task, uint32_t tick) {
    task = {task.stage(), task.chunk(), tick, task.entry()};
  };
  const auto expectDeadlock = [&](const char* cause, const auto& spoil) {
    EXPECT_TRUE(mentions(errorWith(spoil), {"could deadlock", cause}));
  };
  // The first stage would wait for a gradient before it has sent the activation.
  expectDeadlock("stage 0 waits at tick 0", [&](auto& s) { setTick(s.tasks[1], 0); });
  expectDeadlock("waits at tick",
                 [](auto& s) { std::swap(s.messages[0]->from, s.messages[0]->to); });
  expectDeadlock("lacks its sender or its receiver", [](auto& s) { s.messages[0]->to = 99; });
  expectDeadlock("overtake", [](auto& s) { s.period = 1; });
  expectDeadlock("too few inboxes", [](auto& s) { s.messages[0]->inboxes = 0; });
  expectDeadlock("differ in size", [](auto& s) {
    format::Transfer& tensor = s.messages[0]->tensors[0];
    tensor = {tensor.from(), {0, tensor.to().offset(), 4}};
  });
  EXPECT_TRUE(mentions(errorWith([](auto& s) { s.slots[0] = {0, 0, 3}; }), {"too few slots"}));
  EXPECT_TRUE(mentions(errorWith([](auto& s) { s.messages[0]->outbox = 1_GiB; }), {"outside"}));
}

TEST(PipelineProgram, WhatCannotBeDoneIsRefusedByName) {
  const auto errorWith = [](const CompileOptions& options) {
    return errorOf([&] { compile(equalLayers(1), options); });
  };
  EXPECT_TRUE(mentions(errorWith({.sharding = {.ranks = 64, .pipelineParallel = 64}}),
                       {"cannot cut this model into 64 chunks"}));
  EXPECT_TRUE(mentions(errorWith({.sharding = {.ranks = 3, .pipelineParallel = 2}}),
                       {"of 2 needs a multiple of 2 ranks, not 3"}));
  EXPECT_TRUE(
      mentions(errorWith({.sharding = {.ranks = 2, .pipelineParallel = 2, .pipelineChunks = 2}}),
               {"only the interleaved schedule"}));
  CompileOptions options = {.sharding = {.ranks = 2, .pipelineParallel = 2}};
  options.verifyPasses = true;
  EXPECT_TRUE(mentions(errorWith(options), {"cannot be verified with a pipeline"}));
}

TEST(LongPipelineProgram, ABudgetHoldsOnEveryStage) {
  CompileOptions options = {.sharding = {.ranks = 4, .pipelineParallel = 4}};
  options.threads = 1;
  const Plan free = fourStages().plan({.threads = 1});
  options.memoryBudget = free.peakBytes - (free.parts.saved / 3);
  EXPECT_LE(compile(equalLayers(), options).plan({.threads = 1}).peakBytes, options.memoryBudget);
  EXPECT_LT(free.stateBytes, 0.26 * compile(equalLayers()).plan().stateBytes);
}

} // namespace
} // namespace ingot::test
