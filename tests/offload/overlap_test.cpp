// What the list scheduler hides, by the estimate, and the memory that it takes for that.

#include "tests/offload/models.h"

#include <gmock/gmock.h>
#include <ingot/estimate.h>

namespace ingot::test {
namespace {

constexpr int64_t kWidth = 4096;
constexpr uint64_t kLayerBytes = kWidth * kWidth * sizeof(float);
/// With so many rows a layer's products take longer than its traffic, and with few, far shorter.
constexpr int64_t kManyRows = 32768;
constexpr int64_t kFewRows = 64;

/// Small biases lie between its large matrices.
Program planOf(int layers, int64_t rows, CompileOptions options) {
  Graph g;
  Tensor x = g.input("x", f32, {rows, kWidth});
  for (int i = 0; i < layers; ++i)
    x = tanh(nn::linear(g.root() / "layer" / i, x, kWidth));
  g.minimize(mean(x), AdamW{});
  options.precision = bf16;
  options.planOnly = true;
  return compile(g, onGpu(options));
}

double exposedShare(const Program& program, int microBatches) {
  const Estimate step = estimate(program, {.microBatches = microBatches});
  return step.exposedMilliseconds / step.computeMilliseconds;
}

/// The bytes that are no state.
int64_t transientBytes(const Program& program) {
  return static_cast<int64_t>(unpack(program)->spaces[0]->transient_bytes);
}

TEST(Overlap, HidesTheTrafficOfZeroOnEightNodes) {
  for (const Reduction reduction : {Reduction::ordered, Reduction::native}) {
    const Program program =
        planOf(32, kManyRows, {.sharding = {.ranks = 64, .zero = 3, .reduction = reduction}});
    EXPECT_LT(exposedShare(program, 64), 0.02);
    // Each matrix is gathered twice and summed once. All biases travel together.
    EXPECT_LT(program.plan().collectives, (3 * 32) + 10);
  }
}

TEST(Overlap, HidesTheCopiesOfWeights) {
  const Program program = planOf(32, kManyRows, {.offload = {.parameters = true}});
  EXPECT_LT(exposedShare(program, 256), 0.03);
}

TEST(Overlap, WhatCannotBeHiddenDoesNotPileUp) {
  const std::array<CompileOptions, 3> plans = {{{.sharding = {.ranks = 64, .zero = 3}},
                                                {.offload = {.parameters = true}},
                                                {.offload = {.gradients = true}}}};
  for (const CompileOptions& options : plans) {
    const Program program = planOf(32, kFewRows, options);
    EXPECT_GT(exposedShare(program, 64), 1);
    // Three gradients, three rounded weights, and the activations.
    EXPECT_LE(transientBytes(program), 5 * kLayerBytes);
  }
}

TEST(Overlap, AnUpdateOnTheHostTakesTheWeightsOneByOne) {
  const Program program = planOf(32, kFewRows, {.offload = {.optimizer = true, .gradients = true}});
  EXPECT_LE(unpack(program)->spaces[1]->transient_bytes, 8 * kLayerBytes);
}

TEST(Overlap, TheTightestBudgetGivesItUp) {
  CompileOptions options = {.sharding = {.ranks = 64, .zero = 3}};
  const Program overlapped = planOf(4, 1024, options);
  options.memoryBudget = 1;
  const std::string error = errorOf([&] { planOf(4, 1024, options); });
  options.memoryBudget = std::stoull(error.substr(error.find("met is ") + 7));
  const Program tight = planOf(4, 1024, options);
  EXPECT_LE(tight.plan().peakBytes, overlapped.plan().peakBytes - kLayerBytes);
  EXPECT_THAT(tight.plan().decisions, testing::Contains(testing::HasSubstr("Prefetches nothing")));
}

} // namespace
} // namespace ingot::test
