// What the CPU back end promises beyond right results, which tests/conformance checks.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <ingot/ingot.h>
#include <ingot/inspect.h>

namespace ingot {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Graph smallGpt(int64_t layers) {
  const models::GptConfig config = {.layers = layers,
                                    .heads = 2,
                                    .width = 40,
                                    .vocab = 53,
                                    .seq = 35,
                                    .batch = 5,
                                    .dropout = 0.1};
  Graph g;
  const Tensor logits = models::gpt(g.root(), g.input("ids", i32, {5, 35}), config);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {5, 35})), AdamW{.clip = 1});
  return g;
}

std::vector<float> trainedWeights(const Program& program) {
  std::vector<int32_t> ids(175);
  for (size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<int32_t>(i * i % 53);
  Trainer trainer(program);
  for (int step = 0; step < 3; ++step)
    EXPECT_FALSE(trainer.step({{"ids", ids}, {"labels", ids}}).skipped);
  return trainer.get("tokens/weight");
}

TEST(Cpu, MoreEqualLayersAddNoKernels) {
  const Plan three = compile(smallGpt(3)).plan();
  const Plan nine = compile(smallGpt(9)).plan();
  EXPECT_GT(nine.launches, 2 * three.launches);
  // The sum of the parameters' norms alone has another length.
  EXPECT_LE(nine.kernels, three.kernels + 1);
}

#if defined(__x86_64__)
TEST(Cpu, TheVectorWidthChangesNoBit) {
  const Graph g = smallGpt(1);
  EXPECT_EQ(trainedWeights(compile(g, {.precision = bf16, .arch = "x86-64-v3"})),
            trainedWeights(compile(g, {.precision = bf16})));
}

TEST(Cpu, Bf16DotProductsChangeNoBit) {
  const Graph g = smallGpt(1);
  EXPECT_EQ(trainedWeights(compile(g, {.precision = bf16, .arch = "simulated-znver4"})),
            trainedWeights(compile(g, {.precision = bf16, .arch = "x86-64-v3"})));
}

TEST(Cpu, OnlyBf16ProgramsForCpusWhereTheyAreQuickerNeedTheBf16Instructions) {
  const auto needsThem = [](const char* arch, DType precision) {
    Graph g;
    g.output("y", nn::linear(g.root() / "layer", g.input("x", f32, {8, 16}), 16));
    const ProgramInfo info = inspect(compile(g, {.precision = precision, .arch = arch}));
    return std::ranges::count(info.code.front().features, "avx512bf16") == 1;
  };
  EXPECT_TRUE(needsThem("znver4", bf16));
  EXPECT_TRUE(needsThem("znver5", bf16));
  EXPECT_FALSE(needsThem("znver5", f32));
  EXPECT_FALSE(needsThem("znver5", f16));
  for (const char* arch : {"znver3", "x86-64-v4", "sapphirerapids", "simulated-znver5"})
    EXPECT_FALSE(needsThem(arch, bf16)) << arch;
}

TEST(Cpu, CompilesForArmAndRefusesToRunThatHere) {
  const Program program = compile(smallGpt(1), {.precision = f16, .arch = "neoverse-n1"});
  EXPECT_THAT([&] { Trainer trainer(program); }, ThrowsMessage<InputError>(HasSubstr("aarch64")));
}
#endif

TEST(Cpu, RefusesACpuWithoutWideVectorsByName) {
  for (const char* arch : {"nehalem", "no-such-cpu"})
    EXPECT_THAT([&] { compile(smallGpt(1), {.arch = arch}); },
                ThrowsMessage<InputError>(HasSubstr(arch)));
}

TEST(Cpu, AStepThatSwapsStatesReadsTheOldValues) {
  Graph g;
  const std::vector<float> values = {1, 2, 3, 4};
  const Tensor a = g.root().state("a", g.root().constant({2, 2}, values));
  const Tensor b = g.root().state("b", g.root().full({4}, 7));
  const Tensor c = g.root().state("c", g.root().constant({2, 2}, values));
  const Step step = g.minimize(sum(g.root().parameter("w", {1}, init::normal(1))), SGD{});
  step.assign(a, matmul(reshape(b, {2, 2}), c));
  step.assign(b, reshape(matmul(a, c), {4}));
  step.assign(c, transpose(c));
  Trainer trainer(compile(g));
  trainer.step({});
  EXPECT_EQ(trainer.get("a"), (std::vector<float>{28, 42, 28, 42}));
  EXPECT_EQ(trainer.get("b"), (std::vector<float>{7, 10, 15, 22}));
  EXPECT_EQ(trainer.get("c"), (std::vector<float>{1, 3, 2, 4}));
}

TEST(Cpu, TheGradientOfASliceAddsUpOverMicroBatchesWithoutABuffer) {
  Graph g;
  const Tensor weight = g.root().parameter("w", {4096, 3}, init::ones());
  g.minimize(sum(slice(weight, 0, 1, 2) * g.input("x", f32, {3})), SGD{});
  const Program program = compile(g);
  EXPECT_LT(program.plan().parts.temporaries, 4096U * 3);

  Trainer trainer(program);
  const std::vector<float> x = {1, 2, 3};
  const std::vector<float> y = {3, 6, 9};
  const std::vector<Batch> batches = {{{"x", x}}, {{"x", y}}};
  std::vector<float> expected = {0, 0, 0, 2, 4, 6};
  expected.resize(4096 * 3);
  for (int step = 0; step < 2; ++step) {
    trainer.accumulate(batches);
    EXPECT_EQ(trainer.gradient("w"), expected);
  }
}

TEST(Cpu, ThreadsShareTheCopyOfALargeInput) {
  constexpr int kCount = 300001;
  Graph g;
  g.output("y", where(g.input("mask", boolean, {kCount}), g.input("x", f32, {kCount}), -1));
  std::vector<float> x(kCount);
  std::vector<float> expected(kCount);
  std::vector<uint8_t> mask(kCount);
  for (int i = 0; i < kCount; ++i) {
    x[i] = static_cast<float>(i);
    mask[i] = i % 7;
    expected[i] = i % 7 == 0 ? -1 : x[i];
  }
  Trainer trainer(compile(g), {.threads = 3});
  EXPECT_EQ(trainer.predict({{"x", x}, {"mask", mask}}).at("y"), expected);
}

TEST(Cpu, AnInputCanBeAnOutput) {
  Graph g;
  g.output("y", g.input("x", f32, {3}));
  const std::vector<float> x = {1, 2, 3};
  EXPECT_EQ(Trainer(compile(g)).predict({{"x", x}}).at("y"), x);
}

} // namespace
} // namespace ingot
