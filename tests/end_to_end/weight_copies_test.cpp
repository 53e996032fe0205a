// A trained weight's 16-bit copy is kept or made layer by layer, with the same bits.
#include "tests/support/scratch_folder.h"
#include "tests/support/weight_models.h"

namespace ingot::test {
namespace {

Program trainedIn(DType precision, Recompute recompute) {
  return compile(
      tiedModel(false),
      onTestDevice({.precision = precision, .lossScaling = false, .recompute = recompute}));
}

void expectEitherChoiceToAgree(DType precision) {
  const ScratchFolder folder;
  Trainer kept(trainedIn(precision, Recompute::none));
  Trainer made(trainedIn(precision, Recompute::selective));
  EXPECT_TRUE(layoutOf(kept.program(), "mlp/up/weight").copied);
  EXPECT_FALSE(layoutOf(kept.program(), "island/weight").copied);
  EXPECT_TRUE(std::ranges::none_of(made.program().layouts(), &ParameterLayout::copied));
  EXPECT_TRUE(sameBits(traceOfTwoSteps(kept), traceOfTwoSteps(made)));

  kept.save(folder.path() / "kept");
  made.save(folder.path() / "made");
  EXPECT_TRUE(tensorsOf(folder.path() / "kept") == tensorsOf(folder.path() / "made"));

  // Each way to set a weight from outside leaves the copy that the last steps made behind.
  const std::function<void(Trainer&)> setters[] = {
      [&](Trainer& trainer) { setAllWeights(trainer, 1); },
      [&](Trainer& trainer) { trainer.loadWeights(folder.path() / "made"); },
      [&](Trainer& trainer) { trainer.load(folder.path() / "made"); }};
  for (const auto& set : setters) {
    set(kept);
    set(made);
    EXPECT_TRUE(sameBits(traceOfTwoSteps(kept), traceOfTwoSteps(made)));
  }
}

TEST(WeightCopies, InBf16ChangeNoBitWhoeverSetsTheWeights) { expectEitherChoiceToAgree(bf16); }
TEST(LongWeightCopies, InF16ChangeNoBitWhoeverSetsTheWeights) { expectEitherChoiceToAgree(f16); }

constexpr int kLayers = 16;
constexpr uint64_t kCopyBytes = 512 * 512 * sizeof(uint16_t);

/// Its activations are small beside its weights.
Graph wideLayers(bool isFrozen) {
  Graph g;
  Tensor x = g.root().parameter("x", {4, 512}, init::ones());
  for (int i = 0; i < kLayers; ++i)
    x = tanh(nn::linear(g.root() / "layer" / i, x, 512, {.bias = false}));
  if (isFrozen)
    g.freeze("layer");
  g.minimize(mean(x), SGD{});
  return g;
}

Plan planOf(const Graph& graph, const CompileOptions& options) {
  return compile(graph, onTestDevice(options)).plan({.threads = 1});
}

uint64_t transientBytes(const Plan& plan) {
  return plan.parts.saved + plan.parts.temporaries + plan.parts.gaps;
}

TEST(WeightCopies, AreNeverAllTemporariesAtOnce) {
  const Plan kept = planOf(wideLayers(false), {.precision = bf16});
  const Plan made = planOf(wideLayers(false), {.precision = bf16, .recompute = Recompute::full});
  EXPECT_GE(kept.parts.weights - made.parts.weights, kLayers * kCopyBytes);
  EXPECT_LT(transientBytes(kept), 2 * kCopyBytes);
  EXPECT_LT(transientBytes(made), 2 * kCopyBytes);
  // Nor are the wider copies of frozen weights.
  EXPECT_LT(transientBytes(planOf(wideLayers(true), {.frozen = Frozen::bf16})), 3 * kCopyBytes);
}

TEST(WeightCopies, ABudgetGivesUpAsManyAsItMust) {
  const Graph graph = wideLayers(false);
  const uint64_t budget = planOf(graph, {.precision = bf16}).peakBytes - (4 * kCopyBytes);
  const Program program =
      compile(graph, onTestDevice({.precision = bf16, .memoryBudget = budget, .threads = 1}));
  EXPECT_LE(program.plan({.threads = 1}).peakBytes, budget);
  // One more makes room for the layer that is being rounded.
  EXPECT_GE(std::ranges::count_if(program.layouts(), &ParameterLayout::copied), kLayers - 5);
}

} // namespace
} // namespace ingot::test
