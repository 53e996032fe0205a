// What offload does to the plan, and when a memory budget chooses it.

#include "tests/offload/models.h"

#include <fmt/ranges.h>

namespace ingot::test {
namespace {

constexpr int64_t kLayers = 16;
constexpr int64_t kWidth = 2048;
constexpr uint64_t kWeightBytes = kLayers * kWidth * kWidth * sizeof(float);

/// Its activations take as much as its weights. Equal layers share their few kernels.
Graph wideMlp() {
  Graph g;
  Tensor x = g.input("x", f32, {kWidth, kWidth});
  for (int i = 0; i < kLayers; ++i)
    x = tanh(nn::linear(g.root() / "layer" / i, x, kWidth, {.bias = false}));
  g.minimize(mean(x), AdamW{});
  return g;
}

std::string decisionsOf(const Program& program) {
  return fmt::to_string(fmt::join(program.plan().decisions, " "));
}

TEST(OffloadPlan, EachKindLeavesTheDevice) {
  const Graph graph = wideMlp();
  const Plan plain = compile(graph, onGpu()).plan();
  EXPECT_EQ(plain.hostBytes, 0);
  const std::tuple<Offload, uint64_t, const char*> kinds[] = {
      {{.optimizer = true}, 2 * kWeightBytes, "Runs the update on the host"},
      {{.gradients = true}, kWeightBytes, "gradients (256 MiB)"},
      {{.parameters = true}, kWeightBytes, "parameters (256 MiB)"},
      {{.activations = true}, kWeightBytes * 3 / 4, "saved activations"}};
  for (const auto& [offload, bytes, words] : kinds) {
    const Program program = compile(graph, onGpu({.offload = offload}));
    const Plan plan = program.plan();
    // Some of it is on its way at any time.
    EXPECT_LE(plan.peakBytes, plain.peakBytes - (bytes * 2 / 3)) << words;
    EXPECT_GE(plan.hostBytes, bytes) << words;
    EXPECT_GE(plan.roofline->milliseconds, plain.roofline->milliseconds) << words;
    EXPECT_EQ(program.layouts().front().onHost, offload.parameters);
    EXPECT_TRUE(mentions(decisionsOf(program), {words}));
  }
}

TEST(OffloadPlan, ABudgetChoosesItOnlyWhenRecomputeIsNotEnough) {
  const Graph graph = wideMlp();
  const uint64_t peak = compile(graph, onGpu()).plan().peakBytes;
  auto within = [&](uint64_t budget) {
    Program program = compile(graph, onGpu({.memoryBudget = budget}));
    EXPECT_LE(program.plan().peakBytes, budget);
    return program;
  };
  EXPECT_EQ(within(peak - (kWeightBytes / 8)).plan().hostBytes, 0);

  const Program tighter = within(4 * kWeightBytes);
  EXPECT_TRUE(mentions(decisionsOf(tighter), {"optimizer state (512 MiB)"}));
  EXPECT_FALSE(tighter.layouts().front().onHost);
  EXPECT_TRUE(within(kWeightBytes * 5 / 4).layouts().front().onHost);
  EXPECT_TRUE(mentions(errorOf([&] { within(kWeightBytes / 8); }), {"smallest that can be met"}));
}

TEST(OffloadPlan, ARungThatIsCheapForAByteIsNotTakenWhereASmallerOneWillDo) {
  // Each byte of these activations takes longer to compute again than one takes to cross to the
  // host. But few of them must go, and the optimizer's state would go as a whole.
  constexpr int64_t kWide = 8192;
  Graph g;
  Tensor x = g.input("x", f32, {64, kWide});
  for (int i = 0; i < 8; ++i)
    x = tanh(nn::linear(g.root() / "block" / (i / 4) / (i % 4), x, kWide, {.bias = false}));
  g.minimize(mean(x), AdamW{});
  const Plan full = compile(g, onGpu({.recompute = Recompute::full})).plan();
  ASSERT_LT(full.peakBytes, compile(g, onGpu()).plan().peakBytes);
  const Plan within = compile(g, onGpu({.memoryBudget = full.peakBytes})).plan();
  EXPECT_LE(within.roofline->milliseconds, full.roofline->milliseconds);
}

TEST(OffloadPlan, ACpuHasNowhereToOffloadToAndSaysSo) {
  Graph g;
  g.minimize(sum(nn::linear(g.root(), g.input("x", f32, {2, 2}), 2)), AdamW{});
  const Program program = compile(g, {.offload = kEverything});
  EXPECT_EQ(program.plan().hostBytes, 0);
  EXPECT_TRUE(mentions(decisionsOf(program), {"host's memory already"}));
}

TEST(OffloadPlan, TheHostsKernelsAreForTheNamedCpu) {
  Graph g;
  g.minimize(sum(g.root().parameter("w", {64}, init::zeros())), AdamW{});
  auto compileFor = [&](const char* cpu) {
    return compile(g, onGpu({.offload = {.optimizer = true}, .hostArch = cpu}));
  };
  for (const char* cpu : {"neoverse-v2", "x86-64-v3"})
    EXPECT_EQ(unpack(compileFor(cpu))->modules.back()->arch, cpu);
  EXPECT_TRUE(mentions(errorOf([&] { compileFor("sm_90"); }), {"'sm_90'", "name a CPU"}));
  EXPECT_TRUE(mentions(errorOf([&] { compile(g, {.hostArch = "znver3"}); }), {"host", "GPU"}));
}

} // namespace
} // namespace ingot::test
