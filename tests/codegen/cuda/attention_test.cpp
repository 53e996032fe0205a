// The attention kernels on the simulated GPU, at the sizes where their tiling changes. The CPU's
// kernels are the reference: they share no code with these, and draw the same dropout masks.

#include "tests/codegen/cuda/programs.h"
#include "tests/codegen/cuda/reports.h"
#include "tests/runtime/cuda/knob.h"
#include "tests/support/tolerance.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace ingot::test {
namespace {

struct Problem {
  const char* name = "";
  DType precision = bf16;
  int64_t batch = 1, queries = 0, keys = queries, heads = 1, groups = heads;
  int64_t size = 0, valueSize = size;
  std::optional<double> scale = {};
  bool causal = false, bias = false, mask = false;
  double dropout = 0;
  /// The operands whose gradients are wanted, by their first letters.
  std::string_view wanted = "qkvb";
  /// Each key and value starts this many elements, all NaN, into a longer row.
  int64_t margin = 0;
  /// If not 0, the length of the documents, and how far a query sees to either side.
  int64_t document = 0, window = 0;
  /// The last as the option `window`, and not as a mask.
  int64_t sliding = 0;
  double softcap = 0;
};

/// A step that leaves attention's result in "out", and random inputs for it.
class AttentionStep {
public:
  explicit AttentionStep(const Problem& problem) : problem_(problem) {
    const Problem& p = problem;
    const Tensor q = operand("q", {p.batch, p.queries, p.heads, p.size});
    const Tensor k = operand("k", {p.batch, p.keys, p.groups, p.size}, p.margin);
    const Tensor v = operand("v", {p.batch, p.keys, p.groups, p.valueSize}, p.margin);
    AttentionOptions options = {.scale = p.scale,
                                .causal = p.causal,
                                .dropout = p.dropout,
                                .window = p.sliding,
                                .softcap = p.softcap};
    if (p.bias)
      options.bias = operand("bias", {p.heads, p.queries, p.keys});
    // About half of the queries see no key at all.
    if (p.mask)
      options.mask = (input("seen", {p.queries, p.keys}) > 0) & (input("sees", {p.queries, 1}) > 0);
    if (p.document > 0)
      options.documents = cast(input("documents", {p.batch, p.queries}), i32);
    for (int64_t i = 0; p.document > 0 && i < p.batch * p.queries; ++i)
      inputs_["documents"][i] = std::floor(static_cast<float>(i) / static_cast<float>(p.document));
    if (p.window > 0) {
      const Tensor query = reshape(graph_.root().iota(p.queries), {p.queries, 1});
      const Tensor key = graph_.root().iota(p.keys);
      const auto reach = static_cast<double>(p.window);
      options.mask = (query - key < reach) & (query + reach > key);
    }
    const Tensor out = attention(graph_.root() / "attention", q, k, v, options);
    graph_.output("out", out);
    const Tensor loss = sum(out * input("dOut", out.shape()));
    graph_.minimize(loss + graph_.root().parameter("shift", {}, init::zeros()), SGD{},
                    {.outputs = {"out"}, .inputGradients = wanted_});
  }

  Program compileFor(CompileOptions options) const {
    options.precision = problem_.precision;
    options.lossScaling = false;
    return compile(graph_, options);
  }

  /// "out" and the wanted gradients.
  Outputs run(const Program& program) const {
    Batch batch;
    for (const auto& [name, values] : inputs_)
      batch.emplace_back(name, values);
    Trainer trainer(program);
    trainer.step(batch);
    Outputs results = {{"out", trainer.output("out")}};
    for (const std::string& name : wanted_)
      results[name] = trainer.gradient(name);
    return results;
  }

private:
  Tensor input(const std::string& name, Shape shape, int64_t margin = 0) {
    shape.back() += margin;
    std::vector<float>& values = inputs_[name];
    values.resize(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>()));
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = i % shape.back() < margin ? NAN : std::normal_distribution<float>()(random_);
    return slice(graph_.input(name, f32, shape), -1, margin, shape.back());
  }

  Tensor operand(const std::string& name, const Shape& shape, int64_t margin = 0) {
    if (problem_.wanted.find(name.front()) != std::string_view::npos)
      wanted_.push_back(name);
    return input(name, shape, margin);
  }

  Problem problem_;
  Graph graph_;
  std::map<std::string, std::vector<float>> inputs_;
  std::vector<std::string> wanted_;
  std::mt19937 random_{1}; // NOLINT(bugprone-random-generator-seed): tests must repeat.
};

void expectTheCpusResults(const AttentionStep& step, const Problem& problem,
                          const Outputs& actual) {
  // Only the weights, the result and the gradient itself round differently on the two devices.
  const double bound =
      tolerance(problem.precision, {.roundings = 3, .terms = std::max(problem.keys, problem.size)});
  for (const auto& [name, expected] : step.run(step.compileFor({})))
    EXPECT_LT(relativeError(actual.at(name), expected), bound) << name;
}

/// Returns how many of its kernels multiply by warpgroups.
int64_t expectToFollowTheCpu(const Problem& problem, const std::string& arch) {
  const AttentionStep step(problem);
  const Program program = step.compileFor(onGpu({.arch = arch, .cudnn = false}));
  expectKernelsFit(program, arch);
  expectTheCpusResults(step, problem, step.run(program));
  return std::ranges::count_if(*contentsOf(program).modules(), [](const format::Module* module) {
    return module->ptx()->string_view().find("wgmma") != std::string_view::npos;
  });
}

class CudaAttention : public ::testing::TestWithParam<Problem> {};

TEST_P(CudaAttention, FollowsTheCpuWithoutSpills) { expectToFollowTheCpu(GetParam(), "sm_80"); }

class HopperAttention : public ::testing::TestWithParam<Problem> {
  Knob capability_{"INGOT_SIM_COMPUTE_CAPABILITY", "90"};
};

TEST_P(HopperAttention, FollowsTheCpuWithoutSpills) {
  EXPECT_GE(expectToFollowTheCpu(GetParam(), "sm_90a"), 2);
}

std::string nameOf(const ::testing::TestParamInfo<Problem>& info) { return info.param.name; }

// clang-format off
const Problem kCommonProblems[] = {
    {.name = "CausalAcrossTileEdges", .batch = 2, .queries = 161, .heads = 2, .groups = 1, .size = 64,
     .causal = true, .dropout = 0.25},
    {.name = "CrossWithBiasAndMask", .precision = f16, .queries = 37, .keys = 75, .heads = 2,
     .size = 40, .valueSize = 20, .bias = true, .mask = true},
    {.name = "Float", .precision = f32, .queries = 70, .heads = 2, .size = 12, .valueSize = 7,
     .causal = true, .bias = true, .dropout = 0.25},
};

const Problem kRareProblems[] = {
    {.name = "OneOfEverything", .queries = 1, .keys = 2, .size = 1},
    {.name = "Size32", .queries = 256, .size = 32, .causal = true, .dropout = 0.5},
    {.name = "Size48", .precision = f16, .queries = 129, .size = 48, .causal = true},
    {.name = "Size72", .queries = 127, .keys = 65, .heads = 3, .size = 72, .dropout = 0.1},
    {.name = "Size96", .queries = 130, .size = 96, .causal = true, .dropout = 0.1},
    {.name = "Size112", .precision = f16, .queries = 63, .keys = 129, .size = 112, .mask = true},
    {.name = "Size128", .queries = 193, .heads = 4, .groups = 2, .size = 128, .causal = true,
     .bias = true, .mask = true, .dropout = 0.1},
    {.name = "Sliced", .queries = 70, .size = 256, .valueSize = 136, .causal = true, .bias = true},
    {.name = "SlicedFloat", .precision = f32, .queries = 40, .size = 130, .dropout = 0.1},
    {.name = "Unstaged", .queries = 20, .heads = 2, .size = 1100, .causal = true},
    {.name = "UnstagedFloat", .precision = f32, .queries = 35, .keys = 18, .size = 515, .mask = true},
    {.name = "UnalignedFloat", .precision = f32, .queries = 33, .size = 64, .margin = 1},
    {.name = "NegativeScale", .queries = 50, .size = 16, .scale = -0.3, .causal = true},
    {.name = "OnlyQueries", .queries = 40, .size = 32, .bias = true, .wanted = "q"},
    {.name = "OnlyKeys", .queries = 40, .size = 32, .wanted = "k"},
    {.name = "OnlyValues", .queries = 40, .size = 32, .dropout = 0.1, .wanted = "v"},
    {.name = "OnlyBias", .queries = 150, .size = 32, .causal = true, .bias = true, .wanted = "b"},
    {.name = "Documents", .batch = 2, .queries = 300, .heads = 2, .groups = 1, .size = 32,
     .causal = true, .dropout = 0.1, .document = 129},
    {.name = "DocumentsWithBias", .queries = 260, .size = 32, .bias = true, .document = 64},
    {.name = "Window", .precision = f32, .queries = 200, .keys = 330, .size = 8, .window = 33},
    {.name = "SlidingCapped", .queries = 400, .heads = 2, .groups = 1, .size = 64, .causal = true,
     .sliding = 129, .softcap = 2},
    {.name = "SlidingBothWays", .queries = 330, .size = 128, .dropout = 0.1, .sliding = 64},
    {.name = "SlidingDocuments", .queries = 300, .size = 32, .causal = true, .bias = true,
     .document = 170, .sliding = 40, .softcap = 1},
    {.name = "Capped128", .queries = 200, .size = 128, .scale = -0.1, .softcap = 1},
    // More heads than one section of blocks takes, and not a whole number of sections.
    {.name = "SeveralSections", .batch = 3, .queries = 130, .heads = 87, .groups = 87, .size = 8,
     .causal = true, .wanted = "v"},
};

const Problem kCommonHopperProblems[] = {
    {.name = "Size64", .batch = 2, .queries = 161, .heads = 2, .groups = 1, .size = 64,
     .causal = true, .dropout = 0.25},
    {.name = "Size128", .precision = f16, .queries = 200, .size = 128, .causal = true},
};

const Problem kRareHopperProblems[] = {
    {.name = "WholeTiles", .queries = 256, .heads = 2, .size = 64, .causal = true},
    {.name = "Size40", .precision = f16, .queries = 33, .keys = 75, .size = 40, .bias = true},
    {.name = "Size72", .queries = 127, .keys = 65, .heads = 3, .size = 72, .dropout = 0.1},
    {.name = "WiderKeys", .queries = 130, .size = 96, .valueSize = 64, .causal = true},
    {.name = "WiderValues", .queries = 70, .size = 33, .valueSize = 127, .mask = true},
    {.name = "Everything", .queries = 193, .heads = 4, .groups = 2, .size = 128, .causal = true,
     .bias = true, .mask = true, .dropout = 0.1},
    {.name = "Documents", .batch = 2, .queries = 300, .heads = 2, .groups = 1, .size = 64,
     .causal = true, .document = 129},
    {.name = "Window", .queries = 330, .keys = 130, .size = 128, .window = 65},
    {.name = "SlidingCapped", .queries = 400, .heads = 2, .groups = 1, .size = 128, .causal = true,
     .sliding = 129, .softcap = 2},
    {.name = "SlidingBothWays", .queries = 330, .size = 64, .dropout = 0.1, .sliding = 64,
     .softcap = 1},
    {.name = "Unaligned", .queries = 100, .size = 128, .margin = 1},
    {.name = "NegativeScale", .queries = 50, .size = 64, .scale = -0.25, .causal = true},
    {.name = "OnlyKeys", .queries = 40, .size = 64, .wanted = "k"},
    {.name = "OnlyValues", .queries = 40, .size = 64, .dropout = 0.1, .wanted = "v"},
    {.name = "OnlyBias", .queries = 150, .size = 64, .causal = true, .bias = true, .wanted = "b"},
};
// clang-format on

INSTANTIATE_TEST_SUITE_P(Common, CudaAttention, ::testing::ValuesIn(kCommonProblems), nameOf);
INSTANTIATE_TEST_SUITE_P(LongSizes, CudaAttention, ::testing::ValuesIn(kRareProblems), nameOf);
INSTANTIATE_TEST_SUITE_P(Common, HopperAttention, ::testing::ValuesIn(kCommonHopperProblems),
                         nameOf);
INSTANTIATE_TEST_SUITE_P(LongSizes, HopperAttention, ::testing::ValuesIn(kRareHopperProblems),
                         nameOf);

TEST(LongCudaAttention, AlignmentChangesNoBit) {
  auto resultsWith = [](int64_t margin) {
    const AttentionStep step(
        {.precision = f32, .queries = 40, .size = 16, .wanted = "q", .margin = margin});
    return step.run(step.compileFor(onGpu()));
  };
  EXPECT_EQ(resultsWith(1), resultsWith(4));
}

TEST(CudaAttentionMask, HiddenTilesAreSkipped) {
  struct Run {
    Outputs results;
    /// Of each attention kernel.
    std::vector<double> instructions;
  };
  const auto problemOf = [](int64_t document) {
    return Problem{.queries = 512, .heads = 2, .groups = 1, .size = 32, .document = document};
  };
  const auto run = [](const AttentionStep& step, const Program& program) {
    Run done;
    for (const auto& [kernel, counts] : countsOf([&] { done.results = step.run(program); }))
      if (kernel.find("attention") != std::string::npos)
        done.instructions.push_back(counts.instructions);
    return done;
  };
  // Three quarters of the tiles are hidden. Without fusion the mask is a tensor, which a kernel
  // must read to find that out.
  const AttentionStep step(problemOf(128));
  const Program program = step.compileFor(onGpu());
  const Run whole = run(AttentionStep(problemOf(512)), program);
  const Run fused = run(step, program);
  const Run unfused = run(step, step.compileFor(onGpu({.fusion = false})));
  ASSERT_EQ(whole.instructions.size(), 3);
  for (size_t i = 0; i < whole.instructions.size(); ++i) {
    EXPECT_LT(fused.instructions.at(i), 0.35 * whole.instructions[i]);
    EXPECT_LT(unfused.instructions.at(i), 0.7 * whole.instructions[i]);
  }
  EXPECT_EQ(fused.results, unfused.results);
  expectTheCpusResults(step, problemOf(128), fused.results);
}

bool keepsMasks(const Program& program) {
  return std::ranges::any_of(program.plan().decisions, [](const std::string& sentence) {
    return sentence.starts_with("Keeps") && sentence.find("dropout masks") != std::string::npos;
  });
}

void expectTheSameBitsWithAKeptMask(const Problem& problem, const std::string& arch) {
  const AttentionStep step(problem);
  const Program keeping = step.compileFor(onGpu({.arch = arch}));
  const Program drawing = step.compileFor(onGpu({.arch = arch, .recompute = Recompute::selective}));
  ASSERT_TRUE(keepsMasks(keeping));
  ASSERT_FALSE(keepsMasks(drawing));
  Outputs kept;
  Outputs drawn;
  const auto backwardInstructions = [&](const Program& program, Outputs& results) {
    double instructions = 0;
    for (const auto& [kernel, counts] : countsOf([&] { results = step.run(program); }))
      if (kernel.find("attention_d") != std::string::npos)
        instructions += counts.instructions;
    return instructions;
  };
  const double saved = backwardInstructions(drawing, drawn) - backwardInstructions(keeping, kept);
  EXPECT_EQ(kept, drawn);
  // Beside scalar products, the draws are lost in the compiler's other choices.
  if (problem.precision != f32)
    EXPECT_GT(saved, 0);
}

class KeptDropoutMask : public ::testing::TestWithParam<Problem> {};

TEST_P(KeptDropoutMask, ChangesNoBit) { expectTheSameBitsWithAKeptMask(GetParam(), "sm_80"); }

// clang-format off
// Between them, the forward kernels store whole words, halves and quarters.
const Problem kRareDropoutProblems[] = {
    {.name = "Cross", .precision = f16, .queries = 70, .keys = 130, .heads = 2, .size = 16,
     .dropout = 0.5},
    {.name = "Bias", .queries = 130, .size = 128, .causal = true, .bias = true, .dropout = 0.1,
     .wanted = "qkv"},
    {.name = "FewKeys", .queries = 70, .keys = 13, .size = 16, .dropout = 0.5},
    {.name = "Sliced", .precision = f32, .queries = 70, .size = 130, .dropout = 0.1},
    {.name = "Unstaged", .queries = 3, .keys = 70, .size = 1100, .dropout = 0.5, .wanted = "v"},
};
// clang-format on

INSTANTIATE_TEST_SUITE_P(Common, KeptDropoutMask, ::testing::Values(kCommonProblems[0]), nameOf);
INSTANTIATE_TEST_SUITE_P(LongSizes, KeptDropoutMask, ::testing::ValuesIn(kRareDropoutProblems),
                         nameOf);

TEST(HopperDropoutMask, ChangesNoBitWhenKept) {
  const Knob capability("INGOT_SIM_COMPUTE_CAPABILITY", "90");
  expectTheSameBitsWithAKeptMask(kCommonHopperProblems[0], "sm_90a");
}

TEST(DropoutMaskPlan, CountsTheMasksAndGivesThemUpForABudget) {
  constexpr uint64_t kMaskBytes = 256 * 256 / 8;
  Graph graph;
  Tensor x = tanh(graph.root().parameter("x", {1, 256, 1, 8}, init::normal(1)));
  for (int layer = 0; layer < 4; ++layer)
    x = attention(graph.root() / layer, x, x, x, {.causal = true, .dropout = 0.1});
  graph.minimize(sum(square(x)), SGD{});
  const auto gradientOf = [](const Program& program) {
    Trainer trainer(program);
    EXPECT_EQ(trainer.allocatedBytes(), program.plan().peakBytes);
    trainer.step(Batch());
    return trainer.gradient("x");
  };
  const Program keeping = compile(graph, onGpu({.precision = bf16}));
  EXPECT_THAT(keeping.plan().decisions,
              ::testing::Contains(::testing::StartsWith("Keeps 32 KiB of attention's")));
  const Program drawing = compile(
      graph, onGpu({.precision = bf16, .memoryBudget = keeping.plan().peakBytes - kMaskBytes}));
  EXPECT_THAT(drawing.plan().decisions,
              ::testing::Contains(::testing::StartsWith("Draws again the dropout masks")));
  EXPECT_THAT(drawing.plan().decisions,
              ::testing::Each(::testing::Not(::testing::StartsWith("Recomputes"))));
  EXPECT_EQ(gradientOf(keeping), gradientOf(drawing));
}

TEST(DropoutMaskPlan, KeepsNoMaskThatOutweighsTheQueriesAndTheResult) {
  for (const int64_t keys : {256, 257}) {
    const AttentionStep step(
        {.queries = 8, .keys = keys, .size = 8, .dropout = 0.1, .wanted = "v"});
    EXPECT_EQ(keepsMasks(step.compileFor(onGpu())), keys == 256);
    EXPECT_FALSE(keepsMasks(step.compileFor({})));
  }
}

// Their gradients are f32, so the kernel rounds only inside. Causality leaves a part of the kept
// mask unwritten.
TEST(CudaAttentionVerification, AllowsForRoundingWhereTheOperandsAreWeights) {
  Graph graph;
  const auto weight = [&](const char* name) {
    return graph.root().parameter(name, {1, 70, 1, 16}, init::normal(1));
  };
  const Tensor out = attention(graph.root() / "attention", weight("q"), weight("k"), weight("v"),
                               {.causal = true, .dropout = 0.25});
  graph.minimize(sum(square(out)), SGD{});
  EXPECT_TRUE(keepsMasks(compile(graph, onGpu({.precision = bf16, .verifyPasses = true}))));
}

class CudaAttentionRegisters : public ::testing::TestWithParam<const char*> {};

TEST_P(CudaAttentionRegisters, HoldTheLargestTiles) {
  for (const int64_t size : {32, 64, 96, 128}) {
    for (const bool ragged : {false, true}) {
      SCOPED_TRACE(::testing::Message() << "size " << size << ", ragged " << ragged);
      const AttentionStep step({.queries = ragged ? 1000 : 1024,
                                .heads = 4,
                                .groups = 2,
                                .size = ragged ? size - 8 : size,
                                .causal = true,
                                .bias = ragged,
                                .dropout = 0.1});
      expectKernelsFit(step.compileFor(onGpu({.arch = GetParam()})), GetParam());
    }
  }
}

TEST_P(CudaAttentionRegisters, HoldRaggedTilesWithOneOption) {
  for (const bool bias : {false, true}) {
    const AttentionStep step({.queries = 1000,
                              .heads = 4,
                              .groups = 2,
                              .size = 120,
                              .causal = true,
                              .bias = bias,
                              .dropout = bias ? 0 : 0.1,
                              .wanted = "qkv"});
    expectKernelsFit(step.compileFor(onGpu({.arch = GetParam()})), GetParam());
  }
}

TEST_P(CudaAttentionRegisters, HoldTilesThatDrawTheirMasksAgain) {
  for (const int64_t size : {64, 120, 128}) {
    SCOPED_TRACE(size);
    const AttentionStep step({.queries = size == 120 ? 1000 : 1024,
                              .heads = 4,
                              .groups = 2,
                              .size = size,
                              .causal = true,
                              .dropout = 0.1});
    expectKernelsFit(
        step.compileFor(onGpu({.arch = GetParam(), .recompute = Recompute::selective})),
        GetParam());
  }
}

INSTANTIATE_TEST_SUITE_P(LongArchitectures, CudaAttentionRegisters,
                         ::testing::Values("sm_80", "sm_89", "sm_90", "sm_90a", "sm_100",
                                           "sm_120"));

TEST(CudaAttentionTraffic, IsCoalesced) {
  // The statistics of each query weigh most beside the smallest head.
  for (const int64_t size : {32, 64}) {
    const AttentionStep step({.queries = 128, .heads = 8, .size = size, .causal = true});
    const auto shares = coalescingOf([&] { step.run(step.compileFor(onGpu())); }, 1);
    for (const char* kind : {"attention", "attention_dq", "attention_dkv"})
      EXPECT_THAT(shares, ::testing::Contains(
                              ::testing::Pair(::testing::EndsWith(kind), ::testing::Ge(0.9))))
          << size;
  }
}

} // namespace
} // namespace ingot::test
