// Row kernels that also reduce columns, on the simulated GPU. Their results must have the bits of
// separate row and column kernels, which kernels_test.cpp holds against the CPU's.

#include "tests/codegen/cuda/programs.h"
#include "tests/codegen/cuda/reports.h"

#include <gmock/gmock.h>

#include <random>

namespace ingot::test {
namespace {

/// As few rows as such a kernel takes, in sequences of two blocks.
constexpr int64_t kSequences = 48;
constexpr int64_t kTime = 256;

class CudaRowBlocks : public ::testing::TestWithParam<int64_t> {};

TEST_P(CudaRowBlocks, KeepTheOrderOfEverySum) {
  const int64_t length = GetParam();
  Graph graph;
  const Tensor x = graph.input("x", f32, {kSequences, kTime, length});
  const Tensor scale = graph.input("scale", f32, {kTime, 1});
  const Tensor gain = graph.input("gain", f32, {length});
  const Tensor total = sum(x * scale * gain, keep(-1));
  graph.output("total", total);
  graph.output("y", x * total);
  graph.output("before", sum(x, {0, 1}));
  graph.output("greatest", max(x, {0, 1}));
  graph.output("after", sum(x * scale + total, {0, 1}));

  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): tests must repeat.
  const auto noise = [&](int64_t count) {
    std::vector<float> values(count);
    for (float& value : values)
      value = std::uniform_real_distribution<float>(-1, 1)(random);
    return values;
  };
  const std::vector<float> xs = noise(kSequences * kTime * length);
  const std::vector<float> scales = noise(kTime);
  const std::vector<float> gains = noise(length);
  const Batch batch = {{"x", xs}, {"scale", scales}, {"gain", gains}};

  const Program program = compile(graph, onGpu());
  expectKernelsFit(program, "sm_80");
  Outputs fused;
  double touched = 0;
  for (const auto& [kernel, counts] : countsOf([&] { fused = Trainer(program).predict(batch); }))
    touched += counts.touched;
  // One coalesced pass reads x and writes y.
  EXPECT_LT(touched, 2.25 * static_cast<double>(xs.size() * sizeof(float)));
  EXPECT_EQ(fused, Trainer(compile(graph, onGpu({.fusion = false}))).predict(batch));
}

INSTANTIATE_TEST_SUITE_P(Common, CudaRowBlocks, ::testing::Values(136));
// Two warps a row, and so two shares for each team, with a ragged end.
INSTANTIATE_TEST_SUITE_P(LongRows, CudaRowBlocks, ::testing::Values(1032));

} // namespace
} // namespace ingot::test
