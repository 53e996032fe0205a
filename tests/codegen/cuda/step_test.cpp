// Whole training steps on the simulated GPU.

#include "tests/codegen/cuda/programs.h"
#include "tests/codegen/cuda/reports.h"
#include "tests/runtime/cuda/knob.h"
#include "tests/runtime/cuda/launches.h"
#include "tests/support/tolerance.h"

#include <gmock/gmock.h>

#include <cmath>

namespace ingot::test {
namespace {

/// Ids and labels for a model, all in range.
struct Tokens {
  explicit Tokens(const models::GptConfig& config) {
    for (int64_t i = 0; i < config.batch * config.seq; ++i) {
      ids.push_back(i * i % config.vocab);
      labels.push_back((config.vocab - 1 + 7 * i) % config.vocab);
    }
  }
  Batch batch() const { return {{"ids", ids}, {"labels", labels}}; }

  std::vector<int32_t> ids, labels;
};

/// Its vocabulary is padded.
constexpr models::GptConfig kSmall = {
    .layers = 1, .heads = 1, .width = 32, .vocab = 51, .seq = 16, .batch = 2, .dropout = 0.1};

class CudaGpt : public ::testing::TestWithParam<DType> {};

TEST_P(CudaGpt, FollowsTheCpusLossesAndRepeatsBitForBit) {
  const Graph graph = gptTraining(kSmall);
  const Tokens tokens(kSmall);
  const Program program = compile(graph, onGpu({.precision = GetParam()}));
  auto lossesOf = [&](const Program& compiled) {
    Trainer trainer(compiled);
    std::vector<float> losses(10);
    for (float& loss : losses)
      loss = trainer.step(tokens.batch()).loss;
    return losses;
  };
  const std::vector<float> losses = lossesOf(program);
  const std::vector<float> expected = lossesOf(compile(graph, {.precision = GetParam()}));
  const double bound = tolerance(GetParam(), {.terms = 4 * kSmall.width});
  EXPECT_THAT(losses, ::testing::Pointwise(::testing::FloatNear(bound * expected[0]), expected));
  EXPECT_LT(losses.back(), losses.front() * (1 - bound));

  // In another order of blocks and warps.
  setenv("INGOT_SIM_SEED", "7", 1);
  EXPECT_EQ(lossesOf(program), losses);
  unsetenv("INGOT_SIM_SEED");
}

std::string nameOf(const ::testing::TestParamInfo<DType>& info) {
  return std::string(toString(info.param));
}

INSTANTIATE_TEST_SUITE_P(Common, CudaGpt, ::testing::Values(bf16), nameOf);
INSTANTIATE_TEST_SUITE_P(LongPrecisions, CudaGpt, ::testing::Values(f32, f16), nameOf);

TEST(LongCudaStep, FusionChangesNoBit) {
  const Graph graph = gptTraining(kSmall);
  const Tokens tokens(kSmall);
  Trainer fused(compile(graph, onGpu({.precision = bf16})));
  Trainer apart(compile(graph, onGpu({.precision = bf16, .fusion = false})));
  for (int step = 0; step < 2; ++step)
    EXPECT_EQ(fused.step(tokens.batch()).loss, apart.step(tokens.batch()).loss);
  for (const std::string& path : graph.parameterPaths())
    EXPECT_EQ(fused.get(path), apart.get(path)) << path;
}

/// The library adds one product to another, and a gradient to that of the earlier micro-batches.
Graph sumsOfProducts() {
  Graph graph;
  const Tensor x = graph.input("x", f32, {4, 8});
  const Tensor first = matmul(x, graph.root().parameter("first", {8, 8}, init::normal(1)));
  const Tensor second = matmul(x, graph.root().parameter("second", {8, 8}, init::normal(1)));
  graph.minimize(sum(square(first + second) *
                     matmul(x, graph.root().parameter("third", {8, 8}, init::normal(1)))),
                 AdamW{});
  return graph;
}

TEST(CudaStep, TheLibraryAddsToSumsWithTheBitsOfAKernel) {
  const Program fused = compile(sumsOfProducts(), onGpu());
  const format::Program& contents = contentsOf(fused);
  std::vector<bool> accumulate;
  for (const format::Command* command :
       *contents.entries()->Get(contents.steps()->Get(0)->accumulate())->commands()) {
    if (const format::Gemm* gemm = command->action_as_Gemm(); gemm && gemm->addend())
      accumulate.push_back(gemm->accumulates());
  }
  EXPECT_THAT(accumulate, ::testing::IsSupersetOf({false, true}));

  std::vector<float> x(3 * 32);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::sin(static_cast<float>(i));
  const auto part = [&](size_t i) { return Batch{{"x", std::span(x).subspan(32 * i, 32)}}; };
  const std::vector<Batch> microBatches = {part(0), part(1), part(2)};
  const auto gradientOf = [&](const Program& program, bool inParts) {
    Trainer trainer(program);
    // This step leaves gradients that the next must not add to.
    trainer.accumulate(microBatches);
    for (int done = 1; inParts && done < 3; ++done)
      trainer.advance(microBatches, done);
    trainer.accumulate(microBatches);
    return trainer.gradient("third");
  };
  const std::vector<float> expected =
      gradientOf(compile(sumsOfProducts(), onGpu({.fusion = false})), false);
  EXPECT_EQ(gradientOf(fused, false), expected);
  EXPECT_EQ(gradientOf(fused, true), expected);

  const Knob algorithms("INGOT_SIM_ALGORITHMS", "none");
  EXPECT_LT(relativeError(gradientOf(fused, true), expected), tolerance(f32, {.terms = 96}));
}

TEST(CudaStep, AFlawedLibraryChangesNoBitOfAStep) {
  const Program program = compile(sumsOfProducts(), onGpu());
  std::vector<float> x(32);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::sin(static_cast<float>(i));
  const auto gradient = [&] {
    Trainer trainer(program);
    trainer.accumulate(std::vector<Batch>(2, {{"x", x}}));
    return trainer.gradient("first");
  };
  const Knob off("INGOT_CACHE_MIB", "0");
  const std::vector<float> expected = gradient();
  for (const char* offers : {"broken", "wrong", "varying", "adds-first"}) {
    const Knob algorithms("INGOT_SIM_ALGORITHMS", offers);
    EXPECT_EQ(gradient(), expected) << offers;
  }
}

TEST(CudaStep, ItsGraphsDoNotGrowWithTheMicroBatches) {
  const Program program = compile(sumsOfProducts(), onGpu());
  const std::vector<float> x(32, 1);
  const auto nodesOf = [&](size_t microBatches) {
    return launchesOf(
               [&] { Trainer(program).accumulate(std::vector<Batch>(microBatches, {{"x", x}})); })
        .at("graph-nodes");
  };
  // The first micro-batch has a graph of its own, whose matmuls add to nothing.
  EXPECT_LT(nodesOf(2), 2 * nodesOf(1));
  EXPECT_EQ(nodesOf(32), nodesOf(2));
}

// The fixture is never made again. It was compiled for sm_80 from: x [2, 4]; "layer/weight" [4, 4],
// all ones; loss = sum(x weight); SGD at rate 0.25.
TEST(StoredProgram, Version3AddsItsGradientsInTheLibrary) {
  Trainer trainer(Program::load("fixtures/program_v3.ingot"));
  const std::vector<float> ones(8, 1);
  const std::vector<float> threes(8, 3);
  const std::vector<Batch> microBatches = {{{"x", ones}}, {{"x", threes}}};
  EXPECT_EQ(trainer.accumulate(microBatches).loss, 64);
  EXPECT_EQ(trainer.get("layer/weight"), std::vector<float>(16, 0));
}

/// A linear layer and its loss, over 13 classes.
class CudaClassifier : public ::testing::Test {
protected:
  CudaClassifier() {
    const Tensor x = graph.root().parameter("x", {4, 8}, init::normal(1));
    const Tensor weight = graph.root().parameter("weight", {13, 8}, init::normal(1));
    const Tensor bias = graph.root().parameter("bias", {13}, init::normal(1));
    graph.minimize(
        crossEntropy(matmul(x, transpose(weight), bias), graph.input("labels", i32, {4})), AdamW{});
  }

  Graph graph;
  std::vector<int32_t> labels = {12, 0, kIgnoredLabel, 5};
  const Batch batch = {{"labels", labels}};
};

TEST_F(CudaClassifier, PaddedClassesGetNoProbability) {
  Trainer gpu(compile(graph, onGpu()));
  Trainer cpu(compile(graph));
  const double bound = tolerance(f32, {.roundings = 16, .terms = 13});
  const float loss = cpu.evaluate(batch).loss;
  EXPECT_NEAR(gpu.evaluate(batch).loss, loss, bound * loss);
  EXPECT_NEAR(gpu.step(batch).loss, cpu.step(batch).loss, bound * loss);
  for (const std::string& path : graph.parameterPaths())
    EXPECT_LT(relativeError(gpu.gradient(path), cpu.gradient(path)), bound) << path;
}

TEST_F(CudaClassifier, ALabelInThePaddingStopsTheUpdateAndTheScaler) {
  Trainer trainer(compile(graph, onGpu({.lossScaling = true})));
  const std::vector<float> before = trainer.get("weight");
  const double scale = trainer.hyperparameter("loss_scale");
  labels[0] = 13;
  EXPECT_THROW(trainer.step(batch), InputError);
  EXPECT_EQ(trainer.get("weight"), before);
  EXPECT_EQ(trainer.hyperparameter("loss_scale"), scale);
  labels[0] = 12;
  EXPECT_FALSE(trainer.step(batch).skipped);
  EXPECT_NE(trainer.get("weight"), before);
}

TEST(CudaStep, TheNormAndTheUpdateHaveTheCpusBits) {
  // Two whole blocks of the norm and a ragged one. The gradient is the input itself.
  constexpr int64_t kSize = 2 * 16384 + 1001;
  Graph graph;
  const Tensor weight = graph.root().parameter("weight", {kSize}, init::zeros());
  graph.minimize(sum(weight * graph.input("x", f32, {kSize})), AdamW{.clip = 1});
  Trainer gpu(compile(graph, onGpu()));
  Trainer cpu(compile(graph));
  std::vector<float> x(kSize);
  for (int step = 1; step <= 4; ++step) {
    for (int64_t i = 0; i < kSize; ++i)
      x[i] = std::sin(static_cast<float>(step * i));
    EXPECT_EQ(gpu.step({{"x", x}}).gradNorm, cpu.step({{"x", x}}).gradNorm);
  }
  EXPECT_EQ(gpu.get("weight"), cpu.get("weight"));
}

TEST(CudaStep, AnUpdateThatSumsRowsAndColumnsHasTheCpusBits) {
  // More rows than either device adds in one piece, and rows that are no whole number of sums.
  const Shape shape = {600, 45};
  Graph graph;
  const Tensor weight = graph.root().parameter("weight", shape, init::zeros());
  auto factored = [](Update& update) {
    const Tensor squares = square(update.gradient);
    const Tensor ofRows = reshape(sum(squares, {1}), {squares.size(0), 1});
    return update.weight - update.gradient / sqrt(ofRows * sum(squares, {0}));
  };
  graph.minimize(sum(weight * graph.input("x", f32, shape)), Optimizer{.rule = factored});
  std::vector<float> x(elementCount(shape));
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::sin(static_cast<float>(i));
  auto weightAfter = [&](const CompileOptions& options) {
    Trainer trainer(compile(graph, options));
    trainer.step({{"x", x}});
    return trainer.get("weight");
  };
  EXPECT_TRUE(weightAfter(onGpu()) == weightAfter({}));
}

TEST(CudaStep, TheKernelsThatMoveActivationsAreCoalesced) {
  const models::GptConfig config = {
      .layers = 1, .heads = 4, .width = 256, .vocab = 509, .seq = 32, .batch = 2};
  const double activationBytes = 2.0 * config.batch * config.seq * config.width;
  const auto shares = coalescingOf(
      [&] {
        Trainer(compile(gptTraining(config), onGpu({.precision = bf16})))
            .step(Tokens(config).batch());
      },
      activationBytes);
  for (const char* kind : {"loop", "row", "column", "gather", "scatter"})
    EXPECT_THAT(shares, ::testing::Contains(::testing::Key(::testing::EndsWith(kind))));
  for (const auto& [kernel, share] : shares)
    EXPECT_GE(share, 0.9) << kernel;
}

TEST(CudaStep, ATransposeIsCoalesced) {
  Graph graph;
  graph.output("y", transpose(graph.input("x", f32, {64, 96})));
  const std::vector<float> x(64 * 96);
  EXPECT_THAT(coalescingOf([&] { Trainer(compile(graph, onGpu())).predict({{"x", x}}); }, 1),
              ::testing::ElementsAre(::testing::Pair("k000_loop", 1)));
}

} // namespace
} // namespace ingot::test
