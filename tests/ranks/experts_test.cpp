// Mixtures of experts on real processes, beside one rank that each process runs for itself.

#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"
#include "tests/support/probe.h"

#include <array>
#include <cmath>
#include <deque>

namespace ingot::test {
namespace {

constexpr int kMicroBatches = 4;

/// The feeds of one micro-batch, by its number in the run.
using Feeds = std::function<std::map<std::string, Values>(int number)>;

struct Trained {
  Values losses;
  Values norms;
  /// After the last step.
  std::map<std::string, Values> gradients;
  Values weights;
};

Trained train(const Program& program, const Feeds& feeds, int steps,
              const std::map<std::string, Values>& start = {}) {
  Trainer trainer(program, {.seed = 3, .threads = 1});
  for (const auto& [path, values] : start)
    trainer.set(path, values);
  Trained trained;
  for (int step = 0; step < steps; ++step) {
    std::deque<std::map<std::string, Values>> arrays;
    std::vector<Batch> batches;
    for (int i = trainer.dataRank(); i < kMicroBatches; i += program.dataRanks()) {
      Batch& batch = batches.emplace_back();
      for (const auto& [name, values] : arrays.emplace_back(feeds((step * kMicroBatches) + i)))
        batch.emplace_back(name, values);
    }
    const StepResult result = trainer.accumulate(batches);
    EXPECT_FALSE(result.skipped);
    trained.losses.push_back(result.loss);
    trained.norms.push_back(result.gradNorm);
  }
  for (const TensorInfo& parameter : program.parameters())
    trained.gradients[parameter.name] = trainer.gradient(parameter.name);
  trained.weights = allWeights(trainer);
  return trained;
}

void expectAlike(const Trained& spread, const Trained& alone, double bound) {
  EXPECT_TRUE(near(spread.losses, alone.losses, bound));
  EXPECT_TRUE(near(spread.norms, alone.norms, bound));
  EXPECT_TRUE(near(spread.weights, alone.weights, bound));
  for (const auto& [path, gradient] : alone.gradients)
    EXPECT_LE(gradientError(spread.gradients.at(path), gradient, alone.norms.back()), bound)
        << path;
}

Sharding onAllRanks() { return {.ranks = rankCount(), .expertParallel = rankCount()}; }

Graph residualMixture() {
  const Expert expert = [](const Scope& s, const Tensor& x) { return nn::linear(s, x, 16); };
  Graph g;
  const Scope root = g.root();
  const auto [y, balancingLoss] = recompute([&] {
    const Tensor x = nn::linear(root / "in", g.input("x", f32, {8, 4}), 16);
    const nn::MoeResult mixed = nn::moe(root / "moe", x, expert, {.experts = 8, .dense = expert});
    return std::pair(nn::linear(root / "out", mixed.output, 4), mixed.balancingLoss);
  });
  g.minimize(mse(y, g.input("y", f32, {8, 4})) + balancingLoss, AdamW{.rate = 0.01, .clip = 1});
  return g;
}

void expectLayouts(const Program& program, bool offloaded) {
  EXPECT_EQ(program.plan().parameters, 2758);
  const std::vector<GroupInfo> groups = program.groups();
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups.back().name, "fp32");
  EXPECT_EQ(groups.back().parameters, std::vector<std::string>{"moe/gate/weight"});
  for (const ParameterLayout& layout : program.layouts()) {
    const bool isExpert = layout.name.starts_with("moe/experts/");
    const bool isDense = !layout.name.starts_with("moe/") || layout.name.starts_with("moe/dense/");
    EXPECT_EQ(layout.sharded, isDense) << layout.name;
    EXPECT_EQ(layout.split, isExpert) << layout.name;
    EXPECT_EQ(layout.onHost, isDense && offloaded) << layout.name;
    if (layout.name == "moe/experts/weight")
      EXPECT_EQ(layout.elementsPerRank, 8 * 16 * 16 / rankCount());
  }
}

std::map<std::string, Values> residualFeeds(int number) {
  return {{"x", randomValues(32, 2 * number)}, {"y", randomValues(32, (2 * number) + 1)}};
}

void expectResidualMixtureAsOnOneRank() {
  const Graph graph = residualMixture();
  CompileOptions options = {.precision = f16};
  const Trained alone = train(compileOnce(graph, options), residualFeeds, 3);
  options.sharding = onAllRanks();
  options.sharding.zero = 3;
  // Only a GPU has a second place for its weights.
  for (const bool onHost : isOnGpu() ? std::vector{false, true} : std::vector{false}) {
    for (const uint64_t bucketBytes : {uint64_t{0}, 1_MiB}) {
      SCOPED_TRACE(testing::Message() << "on the host " << onHost << ", buckets " << bucketBytes);
      options.offload.parameters = onHost;
      options.sharding.bucketBytes = bucketBytes;
      const Program program = compileOnce(graph, options);
      expectLayouts(program, onHost);
      expectAlike(train(program, residualFeeds, 3), alone, tolerance(f16));
    }
  }
}

TEST(ExpertRanks, AResidualMixtureUnderZeroOnTwoRanksTrainsAsOnOne) {
  if (!ranOnRanks({2}))
    expectResidualMixtureAsOnOneRank();
}

TEST(LongExpertRanks, AResidualMixtureUnderZeroOnFourRanksTrainsAsOnOne) {
  if (!ranOnRanks({4}))
    expectResidualMixtureAsOnOneRank();
}

void expectShardedAmongReplicas(int expertParallel) {
  const Graph graph = residualMixture();
  CompileOptions options = {.precision = f16};
  if (expertParallel > 1)
    options.sharding = {.ranks = rankCount(), .expertParallel = expertParallel};
  const Trained whole = train(compileOnce(graph, options), residualFeeds, 3);
  options.sharding = {.ranks = rankCount(), .zero = 3, .expertParallel = expertParallel};
  options.offload.parameters = true;
  const Program program = compileOnce(graph, options);
  for (const ParameterLayout& layout : program.layouts()) {
    const bool isKept = layout.name.starts_with("moe/gate/") || layout.name.starts_with("moe/comb");
    EXPECT_EQ(layout.sharded, !isKept) << layout.name;
    if (layout.name != "moe/experts/weight")
      continue;
    EXPECT_EQ(layout.elementsPerRank, 8 * 16 * 16 / rankCount());
    EXPECT_EQ(layout.onHost, isOnGpu() && expertParallel == 1);
  }
  const Trained sharded = train(program, residualFeeds, 3);
  EXPECT_TRUE(sameBits(sharded.losses, whole.losses));
  EXPECT_TRUE(sameBits(sharded.weights, whole.weights));
}

TEST(ExpertRanks, ZeroShardsExpertsThatAreNotSpreadAndChangesNoBit) {
  if (!ranOnRanks({2}))
    expectShardedAmongReplicas(1);
}

TEST(LongExpertRanks, ZeroShardsSpreadExpertsAmongTheirReplicasAndChangesNoBit) {
  if (!ranOnRanks({4}))
    expectShardedAmongReplicas(2);
}

/// Four experts that scale their tokens, and a gate that sends the token (0, .., 1, .., 0) to the
/// expert where its 1 is.
struct Switchboard {
  Switchboard() {
    const Expert scales = [](const Scope& s, const Tensor& x) {
      return x * s.parameter("gain", {4}, init::normal(1));
    };
    mixed = nn::moe(graph.root(), graph.input("x", f32, {4, 4}), scales, {.experts = 4});
  }

  /// All tokens of micro-batch i go to the expert `experts[i]`.
  Trained run(const Sharding& sharding, std::array<int, kMicroBatches> experts) const {
    const Feeds feeds = [&](int number) -> std::map<std::string, Values> {
      Values x(16);
      for (int token = 0; token < 4; ++token)
        x[(4 * token) + experts.at(number % kMicroBatches)] = 1;
      return {{"x", x}};
    };
    const Values gate = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
    return train(compileOnce(graph, {.sharding = sharding}), feeds, 2, {{"gate/weight", gate}});
  }

  Graph graph;
  nn::MoeResult mixed;
};

const double kTolerance = tolerance(f32, {.roundings = 8, .terms = 16});

TEST(ExpertRanks, EachRankMayRouteEverythingToAnotherExpert) {
  if (ranOnRanks({4}))
    return;
  Switchboard model;
  model.graph.minimize(sum(square(model.mixed.output)), SGD{.rate = 0.1});
  for (const auto experts : {std::array{1, 2, 3, 0}, std::array{2, 2, 2, 2}}) {
    const Trained spread = model.run(onAllRanks(), experts);
    expectAlike(spread, model.run({}, experts), kTolerance);
    const Values& gradient = spread.gradients.at("experts/gain");
    for (int expert = 0; expert < 4; ++expert)
      EXPECT_EQ(gradient[5 * expert] != 0, std::ranges::count(experts, expert) > 0) << expert;
  }
}

void expectDroplessAsOnOneRank(DType precision, const std::vector<Sharding>& layouts) {
  const Expert expert = [](const Scope& s, const Tensor& x) { return nn::mlp(s, x, 24); };
  Graph g;
  const Tensor x = g.input("x", f32, {9, 8});
  const nn::MoeResult mixed = nn::moe(g.root(), nn::rmsNorm(g.root() / "norm", x + 2), expert,
                                      {.experts = 8, .topK = 3, .dropless = true});
  g.minimize(mse(mixed.output, x) + mixed.balancingLoss, SGD{.rate = 0.1, .clip = 1});
  const Feeds feeds = [](int number) -> std::map<std::string, Values> {
    return {{"x", randomValues(72, number)}};
  };
  // With this gate every token chooses the last three experts, which fills their ranks' buffers.
  Values uneven(64);
  std::fill(uneven.end() - 24, uneven.end(), 0.5F);
  const Program whole = compileOnce(g, {.precision = precision});
  for (Sharding layout : layouts) {
    layout.ranks = rankCount();
    const Program spread = compileOnce(g, {.precision = precision, .sharding = layout});
    for (const auto& start : {std::map<std::string, Values>{}, {{"gate/weight", uneven}}})
      expectAlike(train(spread, feeds, 2, start), train(whole, feeds, 2, start),
                  precision == f32 ? kTolerance : tolerance(precision));
  }
}

TEST(ExpertRanks, ExpertsThatDropNoTokenTrainAsOnOneRank) {
  if (!ranOnRanks({2}))
    expectDroplessAsOnOneRank(bf16, {{.zero = 3, .expertParallel = 2}});
}

TEST(LongExpertRanks, ExpertsThatDropNoTokenMixWithOtherAxes) {
  if (!ranOnRanks({4}))
    expectDroplessAsOnOneRank(
        f32, {{.expertParallel = 4}, {.zero = 1, .tensorParallel = 2, .expertParallel = 2}});
}

TEST(ExpertRanks, TheBalancingLossAloneTrainsTheGateAsOnOneRank) {
  if (ranOnRanks({2}))
    return;
  Switchboard model;
  model.graph.minimize(model.mixed.balancingLoss, SGD{.rate = 1});
  const Trained spread = model.run(onAllRanks(), {0, 1, 1, 3});
  EXPECT_GT(norm(spread.gradients.at("gate/weight")), 0);
  expectAlike(spread, model.run({}, {0, 1, 1, 3}), kTolerance);
}

TEST(ExpertRanks, TheNormCoversAllRanksExperts) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  const Experts experts = stackExperts(g.root(), 2, {2}, [](const Scope& s, const Tensor& x) {
    return x * s.parameter("gain", {2}, init::ones());
  });
  g.minimize(sum(experts(g.input("x", f32, {2, 2}))), SGD{.rate = 1, .clip = 1});
  const Feeds feeds = [](int) -> std::map<std::string, Values> { return {{"x", {2, 4, 6, 8}}}; };
  const Trained trained = train(compileOnce(g, {.sharding = onAllRanks()}), feeds, 1);
  // The two ranks' squared norms are 20 and 100.
  const double length = std::sqrt(120.0);
  EXPECT_TRUE(near(trained.norms, {length}, kTolerance));
  EXPECT_TRUE(near(trained.weights,
                   {1 - (2 / length), 1 - (4 / length), 1 - (6 / length), 1 - (8 / length)},
                   kTolerance));
}

/// Ten steps of a small `moe-tiny` with dropout, under each of the layouts.
void expectLanguageModelAsOnOneRank(const std::vector<Sharding>& layouts) {
  constexpr double kPromised = 1e-4;
  constexpr int kSteps = 10;
  models::LlamaConfig config = models::llamaPreset("moe-tiny");
  config.layers = 1;
  config.width = config.hidden = 16;
  config.vocab = 13;
  config.dropout = 0.1;
  Graph g;
  const auto tokens = [&](const char* name) {
    return cast((g.input(name, f32, {2, 8}) + 1) * 6.49, i32);
  };
  const auto [logits, balancingLoss] = models::llama(g.root(), tokens("ids"), config);
  g.minimize(crossEntropy(logits, tokens("labels")) + balancingLoss, AdamW{.clip = 1});
  const Feeds feeds = [](int number) -> std::map<std::string, Values> {
    return {{"ids", randomValues(16, number)}, {"labels", randomValues(16, number + 1)}};
  };
  const Trained alone = train(compileOnce(g), feeds, kSteps);
  for (Sharding layout : layouts) {
    SCOPED_TRACE(testing::Message()
                 << "ZeRO " << layout.zero << ", tensor " << layout.tensorParallel << ", experts "
                 << layout.expertParallel);
    layout.ranks = rankCount();
    expectAlike(train(compileOnce(g, {.sharding = layout}), feeds, kSteps), alone, kPromised);
  }
}

TEST(LongExpertRanks, MixesOnFourRanksMatchOneRank) {
  if (ranOnRanks({4}))
    return;
  expectLanguageModelAsOnOneRank(
      {{.expertParallel = 4},
       {.zero = 3, .expertParallel = 2},
       {.zero = 1, .tensorParallel = 2, .sequenceParallel = true, .expertParallel = 2}});
}

TEST(LongExpertRanks, MixesOnEightRanksMatchOneRank) {
  if (ranOnRanks({8}))
    return;
  expectLanguageModelAsOnOneRank(
      {{.zero = 2, .tensorParallel = 2, .expertParallel = 4},
       {.zero = 3, .tensorParallel = 2, .sequenceParallel = true, .expertParallel = 2}});
}

} // namespace
} // namespace ingot::test
