// Models of random structure, which no cut was designed for.

#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"
#include "tests/support/probe.h"

#include <random>

namespace ingot::test {
namespace {

constexpr int64_t kRows = 4;
constexpr int64_t kWidth = 8;
constexpr int kLayers = 9;

class RandomModel {
public:
  explicit RandomModel(unsigned seed) : random_(seed) {
    values_.push_back(graph.input("x", f32, {kRows, kWidth}));
    Tensor penalty = graph.root().full({}, 0);
    for (int layer = 0; layer < kLayers; ++layer) {
      const Scope s = graph.root() / layer;
      weights_.push_back(s.parameter("weight", {kWidth, kWidth}, init::normal(0.4)));
      values_.push_back(layerOf(s, tanh(matmul(values_.back(), weights_.back()))));
      if (pick(5) == 0)
        penalty += mean(square(pick(2) == 0 ? values_.back() : weights_.back()));
    }
    if (pick(3) == 0)
      graph.freeze(std::to_string(pick(kLayers)));
    graph.output("y", values_[1 + pick(kLayers)]);
    graph.minimize(mean(square(values_.back())) + penalty, AdamW{.rate = 0.01, .clip = 0.1},
                   {.outputs = {"y"}});
    // A second step trains some of the same weights, as a GAN's steps do.
    graph.minimize(mean(values_[kLayers - pick(3)] * any(values_)), SGD{.rate = 0.1},
                   {.name = "other"});
  }

  size_t pick(size_t count) { return random_() % count; }

  Graph graph;

private:
  Tensor any(const std::vector<Tensor>& tensors) { return tensors[pick(tensors.size())]; }

  Tensor layerOf(const Scope& s, const Tensor& x) {
    const Tensor earlier = any(values_);
    const Tensor shared = any(weights_);
    switch (pick(10)) {
    case 0:
      return x + earlier;
    case 1:
      return x * sigmoid(stopGradient(earlier));
    case 2:
      return matmul(x, transpose(shared, 0, 1));
    case 3:
      return nn::batchNorm(s / "norm", x);
    case 4:
      return nn::dropout(s / "dropout", nn::layerNorm(s / "norm", x), 0.3);
    case 5:
      return recompute([&] { return nn::mlp(s / "b", nn::mlp(s / "a", x, 16) + earlier, 16); });
    case 6:
      return scan(s.full({kWidth}, 0), x,
                  [&](const Tensor& h, const Tensor& row) {
                    const Tensor next =
                        tanh(row + reshape(matmul(reshape(h, {1, kWidth}), shared), {kWidth}));
                    return std::pair(next, next);
                  })
          .second;
    case 7:
      return nn::linear(s / "join", concat({x, earlier}, 1), kWidth);
    case 8:
      return x / (mean(abs(earlier)) + 1);
    default:
      return x + grad(sum(tanh(matmul(x, shared))), x);
    }
  }

  std::mt19937 random_;
  std::vector<Tensor> values_, weights_;
};

Values traceOf(const Graph& graph, const CompileOptions& options) {
  Trainer trainer(compileOnce(graph, options), {.threads = 1});
  std::array<Values, 5> inputs;
  std::array<Batch, 5> batches;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    inputs.at(i) = randomValues(kRows * kWidth, i);
    batches.at(i) = {{"x", inputs.at(i)}};
  }
  Values trace;
  for (const char* step : {"train", "other", "train"}) {
    const StepResult result = trainer.accumulate(batches, step);
    trace.insert(trace.end(), {result.loss, result.gradNorm});
  }
  for (const Values& more :
       {trainer.output("y"), trainer.predict(batches.front()).at("y"), allWeights(trainer)})
    trace.insert(trace.end(), more.begin(), more.end());
  return trace;
}

TEST(LongRandomPipelines, HaveTheBitsOfOneRank) {
  if (ranOnRanks({3}))
    return;
  for (unsigned seed = 0; seed < 40; ++seed) {
    RandomModel model(seed);
    CompileOptions options = {.precision = model.pick(2) == 0 ? f32 : bf16};
    const Values alone = traceOf(model.graph, options);
    options.sharding = {.ranks = 3,
                        .pipelineParallel = 3,
                        .pipelineSchedule = static_cast<PipelineSchedule>(seed % 3)};
    options.recompute = static_cast<Recompute>(model.pick(3));
    EXPECT_NO_THROW(EXPECT_TRUE(sameBits(traceOf(model.graph, options), alone)) << seed) << seed;
  }
}

} // namespace
} // namespace ingot::test
