// Context parallelism on real processes, alone and with the other axes, against one rank.

#include "tests/conformance/small_zoo.h"
#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"
#include "tests/support/probe.h"

namespace ingot::test {
namespace {

constexpr int kMicroBatches = 4;
constexpr int kSteps = 2;

class ZooRun {
public:
  explicit ZooRun(const models::ZooModel& model) : task_(model.declare(graph_)) {
    graph_.minimize(task_.loss, SGD{.rate = 0.1, .momentum = 0.5, .clip = 1});
  }

  /// Each layout is `common` with its own sharding, on all ranks.
  void expectAsOnOneRank(const std::vector<Sharding>& layouts, CompileOptions common = {}) const {
    const DType format = common.precision == fp8 ? bf16 : common.precision;
    const double bound = tolerance(format, {.roundings = 8 * kSteps, .terms = 64});
    const Outcome expected = train({.precision = common.precision});
    for (const Sharding& layout : layouts) {
      SCOPED_TRACE(testing::Message()
                   << "context " << layout.contextParallel << ", tensor " << layout.tensorParallel
                   << ", experts " << layout.expertParallel << ", stages "
                   << layout.pipelineParallel << ", ZeRO " << layout.zero << ", "
                   << toString(common.precision));
      common.sharding = layout;
      common.sharding.ranks = rankCount();
      const Outcome actual = train(common);
      EXPECT_TRUE(near(actual.losses, expected.losses, bound));
      EXPECT_TRUE(near(actual.norms, expected.norms, bound));
      EXPECT_TRUE(near(actual.weights, expected.weights, bound));
      for (const auto& [path, gradient] : expected.gradients)
        EXPECT_LE(gradientError(actual.gradients.at(path), gradient, expected.norms.back()), bound)
            << path;
      EXPECT_EQ(actual.evaluation.count, expected.evaluation.count);
      EXPECT_EQ(actual.evaluation.labels, expected.evaluation.labels);
      if (format == f32)
        EXPECT_EQ(actual.evaluation.hits, expected.evaluation.hits);
    }
  }

private:
  struct Outcome {
    /// Of the steps, and then of the evaluation.
    Values losses;
    Values norms, weights;
    std::map<std::string, Values> gradients;
    Evaluation evaluation;
  };

  Outcome train(const CompileOptions& options) const {
    const Program program = compileOnce(graph_, options);
    Trainer trainer(program, {.seed = 5, .threads = 1});
    // A low scale, so that no rounding decides whether a step is skipped.
    if (options.precision == f16)
      trainer.setHyperparameter("loss_scale", 256);
    const RandomData data(task_.inputs, task_.ranges);
    std::array<BatchBuffer, kMicroBatches> buffers;
    Outcome outcome;
    for (int step = 0; step < kSteps; ++step) {
      std::vector<Batch> batches;
      for (int i = trainer.dataRank(); i < kMicroBatches; i += program.dataRanks()) {
        data.read((step * kMicroBatches) + i, buffers.at(i));
        batches.push_back(buffers.at(i).batch());
      }
      const StepResult result = trainer.accumulate(batches);
      EXPECT_FALSE(result.skipped);
      outcome.losses.push_back(result.loss);
      outcome.norms.push_back(result.gradNorm);
    }
    for (const TensorInfo& parameter : program.parameters())
      outcome.gradients[parameter.name] = trainer.gradient(parameter.name);
    outcome.weights = allWeights(trainer);
    data.read(0, buffers.front());
    outcome.evaluation = trainer.evaluate(buffers.front().batch());
    outcome.losses.push_back(outcome.evaluation.loss);
    return outcome;
  }

  Graph graph_;
  models::Task task_;
};

models::ZooModel packed(models::ZooModel model) {
  model.packsDocuments = true;
  return model;
}

TEST(ContextRanks, ALlamaOnPackedDocumentsTrainsAndEvaluatesAsOnOneRank) {
  if (!ranOnRanks({2}))
    ZooRun(packed(divisibleModel("llama-tiny", 1)))
        .expectAsOnOneRank({{.zero = 3, .contextParallel = 2}});
}

TEST(ContextRanks, AttentionDropsWhatItWouldOnOneRank) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  const Tensor x = g.root().parameter("x", {2, 4, 4, 4}, init::ones());
  const Tensor keys = stopGradient(x);
  const Tensor y = attention(g.root() / "scores", keys, keys, x, {.dropout = 0.5});
  g.minimize(sum(nn::dropout(g.root() / "dropout", y, 0.5) * g.input("weight", f32, {1})), SGD{});
  const auto gradient = [&](const Sharding& sharding) {
    Trainer trainer(compileOnce(g, {.sharding = sharding}), {.threads = 1});
    trainer.step({{"weight", std::vector{1.0F}}});
    return trainer.gradient("x");
  };
  const Values expected = gradient({});
  EXPECT_GT(std::set(expected.begin(), expected.end()).size(), 2U);
  EXPECT_EQ(gradient({.ranks = 2, .contextParallel = 2}), expected);
}

TEST(LongContextRanks, AGptTrainsAsOnOneRankInEveryPrecision) {
  if (ranOnRanks({2}))
    return;
  const ZooRun run(divisibleModel("gpt-tiny", 1));
  run.expectAsOnOneRank({{.reduction = Reduction::native, .contextParallel = 2}});
  run.expectAsOnOneRank({{.zero = 1, .contextParallel = 2}},
                        {.precision = bf16, .recompute = Recompute::full});
  run.expectAsOnOneRank({{.zero = 3, .contextParallel = 2}},
                        {.precision = f16, .offload = {true, true, true, true}});
}

TEST(LongContextRanks, T5TrainsAsOnOneRank) {
  if (!ranOnRanks({2}))
    ZooRun(divisibleModel("t5-tiny", 1))
        .expectAsOnOneRank({{.contextParallel = 2}}, {.recompute = Recompute::selective});
}

TEST(LongContextRanks, ALlamaWithFewKeyHeadsMixesWithTensorParallelism) {
  if (!ranOnRanks({4}))
    ZooRun(packed(divisibleModel("mistral-tiny", 1)))
        .expectAsOnOneRank({{.tensorParallel = 2, .sequenceParallel = true, .contextParallel = 2}},
                           {.precision = bf16});
}

/// Pipeline, data, context and tensor.
TEST(LongAllAxes, TogetherTrainAsOneRank) {
  if (ranOnRanks({16}))
    return;
  ZooRun(divisibleModel("gpt-tiny"))
      .expectAsOnOneRank({{.zero = 3,
                           .tensorParallel = 2,
                           .sequenceParallel = true,
                           .pipelineParallel = 2,
                           .contextParallel = 2}});
}

/// Pipeline, expert, context and tensor; and then data in place of tensor.
TEST(LongAllAxes, TogetherTrainAMixtureAsOneRank) {
  if (ranOnRanks({16}))
    return;
  Sharding layout = {.zero = 1,
                     .tensorParallel = 2,
                     .expertParallel = 2,
                     .pipelineParallel = 2,
                     .contextParallel = 2};
  ZooRun(packed(divisibleModel("mixtral-tiny"))).expectAsOnOneRank({layout});
  layout.zero = 3;
  layout.tensorParallel = 1;
  layout.pipelineSchedule = PipelineSchedule::zeroBubble;
  ZooRun(divisibleModel("moe-tiny")).expectAsOnOneRank({layout});
}

} // namespace
} // namespace ingot::test
