#include "tests/layout/exhaustive.h"

#include <gmock/gmock.h>

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Its layers have neither hints nor attention nor experts.
Graph perceptron(int64_t rows) {
  Graph g;
  Tensor x = g.input("x", f32, {rows, 64});
  for (int64_t layer = 0; layer < 4; ++layer)
    x = tanh(nn::linear(g.root() / "layer" / layer, x, 64));
  g.minimize(mean(x * x), AdamW());
  return g;
}

LayoutChoice choiceFor(const Graph& g, CompileOptions options) {
  LayoutChoice choice;
  options.autoLayout->onChoice = [&](const LayoutChoice& made) { choice = made; };
  options.threads = 1;
  options.planOnly = true;
  const Program program = compile(g, options);
  EXPECT_EQ(program.plan({.threads = 1}).peakBytes, choice.chosen.peakBytes);
  EXPECT_THAT(program.metadata().at(kChosenLayoutKey), testing::EndsWith(choice.chosen.flags()));
  return choice;
}

LayoutCase smallGpt(int ranks) {
  return {{.name = "gpt-tiny", .settings = {"layers=2", "heads=4", "width=64"}, .batch = 2},
          {.sharding = {.ranks = ranks}}};
}

TEST(LayoutSearch, LeavesOutTheAxesThatAModelCannotUse) {
  const LayoutChoice choice =
      choiceFor(perceptron(256), {.sharding = {.ranks = 4}, .autoLayout = AutoLayout()});
  EXPECT_EQ(choice.microBatches, 4);
  std::vector<LayoutCandidate> all = choice.runnersUp;
  all.push_back(choice.chosen);
  for (const LayoutCandidate& candidate : all) {
    EXPECT_EQ(candidate.sharding.tensorParallel, 1);
    EXPECT_EQ(candidate.sharding.expertParallel, 1);
  }
}

TEST(LayoutSearch, KeepsWhatIsSetOrFixed) {
  // Over so slow a link, ZeRO 3 and an exchange for each micro-batch are the worst choices.
  const AutoLayout search = {.microBatches = 16,
                             .fixed = AutoLayout::pipelineParallel | AutoLayout::contextParallel,
                             .cluster = {.withinNode = {.bandwidth = 0.001}}};
  CompileOptions options = {.sharding = {.ranks = 2}, .autoLayout = search};
  const LayoutChoice free = choiceFor(perceptron(16), options);
  EXPECT_EQ(free.chosen.sharding.reduction, Reduction::native);
  EXPECT_LT(free.chosen.sharding.zero, 2);
  EXPECT_FALSE(free.chosen.keepsBits());
  ASSERT_TRUE(free.sameBits);
  EXPECT_EQ(free.sameBits->sharding.reduction, Reduction::ordered);
  EXPECT_THAT(toString(free), HasSubstr("gives up the bits of one rank (the native reduction)"));

  options.sharding.zero = 3;
  options.recompute = Recompute::full;
  options.autoLayout->fixed |= AutoLayout::reduction;
  const LayoutChoice fixed = choiceFor(perceptron(16), options);
  EXPECT_EQ(fixed.chosen.flags(), "--zero 3 --recompute full");
  EXPECT_GT(fixed.chosen.stepMilliseconds, 2 * free.chosen.stepMilliseconds);
  EXPECT_THAT(toString(fixed), HasSubstr("gives the bits of one rank"));
}

TEST(LayoutSearch, TradesTimeForMemoryAndNamesTheSmallest) {
  const Graph g = perceptron(4096);
  CompileOptions options = {.autoLayout = AutoLayout()};
  const LayoutCandidate roomy = choiceFor(g, options).chosen;
  EXPECT_EQ(roomy.flags(), "--zero 0");

  uint64_t& memory = options.autoLayout->cluster.memory;
  memory = roomy.peakBytes - 1;
  const LayoutCandidate tight = choiceFor(g, options).chosen;
  EXPECT_LE(tight.peakBytes, memory);
  EXPECT_GT(tight.stepMilliseconds, roomy.stepMilliseconds);

  memory = 1_KiB;
  try {
    choiceFor(g, options);
    FAIL() << "a kilobyte was enough";
  } catch (const InputError& error) {
    const std::string message = error.what();
    const std::string before = "the smallest that can be met is ";
    ASSERT_THAT(message, testing::ContainsRegex("the smallest, --zero 0.*, needs .*" + before));
    memory = std::stoull(message.substr(message.find(before) + before.size()));
  }
  EXPECT_LE(choiceFor(g, options).chosen.peakBytes, memory);
}

TEST(LayoutSearch, HoldsABudgetThatNoLevelOfRecomputeMeets) {
  const Graph g = perceptron(4096);
  const uint64_t whole = choiceFor(g, {.autoLayout = AutoLayout()}).chosen.peakBytes;
  const LayoutCandidate chosen =
      choiceFor(g, {.memoryBudget = whole - 1, .autoLayout = AutoLayout()}).chosen;
  EXPECT_EQ(chosen.memoryBudget, whole - 1);
  EXPECT_LT(chosen.peakBytes, whole);
  EXPECT_THAT([&] { compile(g, {.memoryBudget = 1_KiB, .autoLayout = AutoLayout()}); },
              ThrowsMessage<InputError>(HasSubstr("the smallest that can be met is")));
}

TEST(LayoutSearch, RefusesWhatHasNoLayout) {
  const Graph g = perceptron(16);
  const auto expectRefused = [&](const CompileOptions& options, const char* message) {
    EXPECT_THAT([&] { compile(g, options); }, ThrowsMessage<InputError>(HasSubstr(message)));
  };
  expectRefused({.forwardOnly = true, .autoLayout = AutoLayout()}, "only a training step's layout");
  expectRefused({.sharding = {.ranks = 4, .tensorParallel = 3}, .autoLayout = AutoLayout()},
                "no layout of 4 ranks agrees with the options");
  expectRefused({.sharding = {.ranks = 4, .tensorParallel = 2}, .autoLayout = AutoLayout()},
                "has no parameter to split");
  expectRefused({.sharding = {.ranks = 2},
                 .autoLayout = AutoLayout{.microBatches = 3,
                                          .fixed = AutoLayout::pipelineParallel |
                                                   AutoLayout::contextParallel}},
                "no layout of 2 ranks suits the model, 3 micro-batches");
}

TEST(PlanOnly, HasThePlanOfTheProgramButDoesNotRun) {
  const Graph g = perceptron(16);
  const Program planned = compile(g, {.planOnly = true});
  const Program whole = compile(g);
  EXPECT_EQ(planned.plan().peakBytes, whole.plan().peakBytes);
  EXPECT_EQ(planned.plan().kernels, whole.plan().kernels);
  EXPECT_EQ(estimate(planned).stepMilliseconds, estimate(whole).stepMilliseconds);
  EXPECT_THAT([&] { Trainer{planned}; }, ThrowsMessage<InputError>(HasSubstr("only planned")));
}

TEST(LongLayoutSearch, IsNearTheBestOfAllLayoutsOnCpus) { smallGpt(4).expectNearTheBest(); }

TEST(LongLayoutSearch, IsNearTheBestOfAllLayoutsOverASlowNetwork) {
  LayoutCase slow = smallGpt(4);
  slow.options.sharding.ranksPerNode = 2;
  slow.cluster.betweenNodes = {.bandwidth = 0.1};
  slow.expectNearTheBest();
}

} // namespace
} // namespace ingot::test
