// A memory budget is met, or refused with one that can be, and changes no bit.
#include "tests/support/probe.h"

#include <algorithm>
#include <regex>

namespace ingot::test {
namespace {

constexpr int kThreads = 2;

Program compileWithin(const Graph& g, uint64_t budget, CompileOptions options = {}) {
  options.memoryBudget = budget;
  options.threads = kThreads;
  return compile(g, onTestDevice(options));
}

Plan planOf(const Program& program) { return program.plan({.threads = kThreads}); }

/// What the refusal of a budget names instead.
uint64_t smallestBudget(const Graph& g, const CompileOptions& options = {}, uint64_t tried = 1) {
  const std::string error = errorOf([&] { compileWithin(g, tried, options); });
  std::smatch match;
  EXPECT_TRUE(std::regex_search(error, match, std::regex("can be met is ([0-9]+)"))) << error;
  return match.empty() ? 0 : std::stoull(match[1]);
}

std::string decisionsOf(const Program& program) {
  std::string text;
  for (const std::string& sentence : planOf(program).decisions)
    text += sentence + "\n";
  return text;
}

/// The losses and norms of two rounds of every step, of two micro-batches, and then the weights.
Values trainBriefly(const Program& program) {
  Trainer trainer(program, {.seed = 7, .threads = kThreads});
  EXPECT_EQ(trainer.allocatedBytes(), planOf(program).peakBytes);
  Values history;
  for (int round = 0; round < 2; ++round) {
    for (const std::string& step : program.steps()) {
      const StepResult result = trainer.accumulate(std::vector<Batch>(2), step);
      EXPECT_FALSE(result.skipped);
      history.insert(history.end(), {result.loss, result.gradNorm});
    }
  }
  const Values weights = allWeights(trainer);
  history.insert(history.end(), weights.begin(), weights.end());
  return history;
}

/// Tries `count` budgets from the smallest up, and returns the program for the smallest.
Program sweep(const Graph& g, int count, const CompileOptions& options = {}) {
  Program program = compileWithin(g, 0, options);
  const Values expected = trainBriefly(program);
  const uint64_t peak = planOf(program).peakBytes;
  const uint64_t smallest = smallestBudget(g, options);
  EXPECT_LT(smallest, peak);
  EXPECT_EQ(smallestBudget(g, options, smallest - 1), smallest);
  for (int i = count - 1; i >= 0; --i) {
    const uint64_t budget = smallest + ((peak - smallest) * i / count);
    program = compileWithin(g, budget, options);
    SCOPED_TRACE(decisionsOf(program));
    EXPECT_LE(planOf(program).peakBytes, budget);
    EXPECT_TRUE(sameBits(trainBriefly(program), expected)) << budget;
  }
  EXPECT_EQ(planOf(program).peakBytes, smallest);
  return program;
}

// The models make their own data, so that one loop trains them all.

Tensor tokens(const Scope& scope, const Shape& shape, int64_t vocabulary) {
  return cast(uniform(scope, shape) * static_cast<double>(vocabulary), i32);
}

/// Its layers are not numbered scopes.
Tensor perceptron(const Scope& scope, int layers, int64_t rows = 256) {
  Tensor x = uniform(scope / "x", {rows, 32});
  for (int i = 0; i < layers; ++i) {
    const Scope layer = scope / ("layer" + std::to_string(i));
    x = nn::dropout(layer / "dropout", tanh(nn::linear(layer, x, 32)), 0.1);
  }
  return mean(square(x));
}

Graph perceptronGraph(int layers) {
  Graph g;
  g.minimize(perceptron(g.root(), layers), SGD{.rate = 0.1});
  return g;
}

Graph gptGraph(const models::GptConfig& config) {
  Graph g;
  const Shape shape{config.batch, config.seq};
  const Tensor logits =
      models::gpt(g.root(), tokens(g.root() / "ids", shape, config.vocab), config);
  g.minimize(crossEntropy(logits, tokens(g.root() / "labels", shape, config.vocab)),
             AdamW{.clip = 1});
  return g;
}

TEST(Budget, APerceptronKeepsItsBitsDownToAThirdOfItsActivations) {
  const Graph g = perceptronGraph(32);
  const PeakParts tight = planOf(sweep(g, 2)).parts;
  const PeakParts loose = planOf(compileWithin(g, 0)).parts;
  EXPECT_LT(3 * (tight.saved + tight.temporaries), loose.saved + loose.temporaries);
}

TEST(Budget, ATiedTablesGradientWaitsForTheEndOfTheBackwardPass) {
  Graph g;
  const Scope root = g.root();
  const Tensor table = root.parameter("table", {1000, 32}, init::normal(0.1));
  const Tensor x = nn::mlp(root / "mlp", take(table, tokens(root / "ids", {48}, 1000)), 2048);
  g.minimize(crossEntropy(nn::linear(x, table), tokens(root / "labels", {48}, 1000)), SGD{});
  const Program free = compileWithin(g, 0);
  Program tight = free;
  // Each round asks for half a table less. A refusal would throw.
  while (!mentions(decisionsOf(tight), {"logits again"}))
    tight = compileWithin(g, planOf(tight).peakBytes - 64_KiB);
  EXPECT_TRUE(sameBits(trainBriefly(tight), trainBriefly(free)));
}

TEST(Budget, ThatIsAlreadyMetCostsNothingAndThePartsAddUpToThePeak) {
  const Graph g = perceptronGraph(32);
  const Plan free = planOf(compileWithin(g, 0));
  const Plan exact = planOf(compileWithin(g, free.peakBytes));
  EXPECT_EQ(exact.peakBytes, free.peakBytes);
  EXPECT_EQ(exact.launches, free.launches);
  EXPECT_TRUE(exact.decisions.empty());

  const PeakParts& parts = free.parts;
  EXPECT_EQ(parts.weights, free.parameters * sizeof(float));
  EXPECT_EQ(parts.gradients, parts.weights);
  EXPECT_EQ(parts.weights + parts.gradients + parts.optimizer + parts.otherState, free.stateBytes);
  EXPECT_EQ(parts.saved + parts.temporaries + parts.gaps + parts.scratch + parts.workspace,
            free.activationBytes);
  // Each layer keeps its product's operand and its result.
  EXPECT_NEAR(parts.saved, 2 * 32 * 32_KiB, 2 * 32_KiB);
}

TEST(Budget, TheTightestKeepsDropoutsMasks) {
  // Whichever of the branches goes first, and however often each is computed.
  constexpr int64_t kSide = 64;
  Graph g;
  const Scope root = g.root();
  const Initializer identity = [](const Scope& scope, const Shape& shape) {
    return oneHot(scope, scope.iota(shape[0]), shape[1]);
  };
  Tensor loss = root.full({}, 0);
  for (const std::string name : {"a", "b"}) {
    const Tensor x = (root / name).parameter("x", {4 * kSide, kSide}, init::ones());
    const Tensor y = nn::dropout(root / name, x, 0.5);
    g.output(name, y);
    Tensor h = y;
    for (int i = 0; i < 4; ++i)
      h = matmul(h, (root / name / i).parameter("w", {kSide, kSide}, identity));
    loss += sum(h);
  }
  g.minimize(loss, SGD{.rate = 0}, {.outputs = {"a", "b"}});

  const Program tightest = compileWithin(g, smallestBudget(g));
  ASSERT_TRUE(mentions(decisionsOf(tightest), {"Recomputes", " a ("}));
  Trainer tight(tightest);
  Trainer free(compileWithin(g, 0));
  tight.step({});
  free.step({});
  EXPECT_NE(tight.output("a"), tight.output("b"));
  for (const std::string name : {"a", "b"}) {
    EXPECT_TRUE(sameBits(tight.gradient(name + "/x"), tight.output(name)));
    EXPECT_TRUE(sameBits(tight.output(name), free.output(name)));
    EXPECT_TRUE(sameBits(tight.gradient(name + "/0/w"), free.gradient(name + "/0/w")));
  }
}

/// Sixteen layers. Level 1 puts a region around them all, and level 2 also around each four.
Program compileRegions(int level) {
  Graph g;
  const auto maybe = [&](int from, const auto& body) {
    return level >= from ? recompute(body) : body();
  };
  Tensor x = uniform(g.root() / "x", {256, 32});
  const auto layers = [&](int first) {
    for (int i = first; i < first + 4; ++i)
      x = tanh(nn::linear(g.root() / i, x, 32));
    return x;
  };
  const Tensor y = maybe(1, [&] {
    for (int first = 0; first < 16; first += 4)
      maybe(2, [&] { return layers(first); });
    return x;
  });
  g.minimize(mean(square(y)), SGD{.rate = 0.1});
  return compile(g, onTestDevice({.cache = false}));
}

TEST(RecomputeRegions, InsideAnotherLowerThePeakOfItsSecondRun) {
  const Program outer = compileRegions(1);
  const Program nested = compileRegions(2);
  EXPECT_GT(planOf(nested).flops, planOf(outer).flops);
  const auto held = [](const Program& program) {
    return planOf(program).parts.saved + planOf(program).parts.temporaries;
  };
  EXPECT_LT(3 * held(nested), 2 * held(outer));
  EXPECT_TRUE(sameBits(trainBriefly(nested), trainBriefly(compileRegions(0))));
  // The regions that the process has made in the meantime leave no trace.
  EXPECT_TRUE(std::ranges::equal(compileRegions(2).bytes(), nested.bytes()));
}

constexpr models::GptConfig kGpt{
    .layers = 3, .heads = 2, .width = 32, .vocab = 301, .seq = 37, .batch = 2, .dropout = 0.1};

TEST(LongBudget, AGptInF32) { sweep(gptGraph(kGpt), 5); }
TEST(LongBudget, AGptInBf16) { sweep(gptGraph(kGpt), 3, {.precision = bf16}); }
TEST(LongBudget, AGptUnfused) { sweep(gptGraph(kGpt), 2, {.fusion = false}); }

TEST(LongBudget, RotaryLayersWithRegionsAndFp32Residuals) {
  Graph g;
  Tensor x = uniform(g.root() / "x", {2, 37, 32});
  for (int i = 0; i < 3; ++i)
    x = nn::internLmLayer(g.root() / "layer" / i, x,
                          {.heads = 2, .dropout = 0.1, .fp32Norm1 = true, .recomputeNorms = true});
  g.minimize(mean(square(x)), AdamW{});
  sweep(g, 3, {.precision = bf16, .fp32Residuals = true});
}

TEST(LongBudget, TwoStepsOfDifferentSizes) {
  Graph g;
  g.minimize(perceptron(g.root() / "actor", 6), SGD{}, {.name = "actor"});
  g.minimize(perceptron(g.root() / "critic", 8, 512), SGD{}, {.name = "critic"});
  sweep(g, 4);
}

TEST(LongBudget, FullKeepsOnlyEachBlocksInputWithOrWithoutNumberedScopes) {
  constexpr int kLayers = 8;
  constexpr uint64_t kInputBytes = 512 * 64 * sizeof(float);
  for (const std::string separator : {"/", "_"}) {
    Graph g;
    Tensor x = uniform(g.root() / "x", {1, 512, 64});
    for (int i = 0; i < kLayers; ++i)
      x = nn::transformerLayer(g.root() / ("block" + separator + std::to_string(i)), x);
    g.minimize(sum(x), SGD{});
    const auto savedBy = [&](Recompute level) {
      return planOf(compileWithin(g, 0, {.recompute = level})).parts.saved;
    };
    // Without numbers, each half of a layer is a block.
    const uint64_t full = savedBy(Recompute::full);
    EXPECT_LE(full, (separator == "/" ? 1 : 2) * kLayers * kInputBytes);
    EXPECT_LT(full, savedBy(Recompute::selective));
    EXPECT_LT(savedBy(Recompute::selective), savedBy(Recompute::none));
  }
}

TEST(LongBudget, FullFindsTheBlocksOfAModelThatIsItselfALayer) {
  constexpr models::GptConfig kDeep{
      .layers = 8, .heads = 2, .width = 64, .vocab = 16, .seq = 512, .batch = 1, .dropout = 0.1};
  constexpr uint64_t kInputBytes = kDeep.seq * kDeep.width * sizeof(float);
  const Plan plan = planOf(compileWithin(gptGraph(kDeep), 0, {.recompute = Recompute::full}));
  EXPECT_LE(plan.parts.saved, (kDeep.layers + 1) * kInputBytes);
  // One block has 16 times its input, and its gradients come to half as much.
  EXPECT_LE(plan.parts.temporaries, 24 * kInputBytes);
}

TEST(LongBudget, Gpt2NeedsFewMoreFlopsForHalfOrAQuarterOfItsActivations) {
  const Graph g = gptGraph(models::gptPreset("gpt2"));
  const Plan free = planOf(compileWithin(g, 0));
  for (const auto [part, extra] : {std::pair(2, 0.10), std::pair(4, 0.25)}) {
    const Plan plan = planOf(compileWithin(g, free.stateBytes + (free.activationBytes / part)));
    EXPECT_LE(plan.activationBytes, free.activationBytes / part);
    EXPECT_LE(static_cast<double>(plan.flops), (1 + extra) * static_cast<double>(free.flops));
  }
}

} // namespace
} // namespace ingot::test
