#include "passes/pipeline.h"
#include "tests/conformance/random_graph.h"
#include "tests/support/device.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>

#include <array>

namespace ingot::test {
namespace {

constexpr int kOps = 16;
constexpr Work kWork = {.roundings = kOps, .terms = 256};
/// From this seed on, graphs also convolve, pool and upsample.
constexpr int kFirstWithImages = 128;

/// Half of the seeds are in f32.
DType precisionOf(int seed) { return std::array{f32, bf16, f32, f16}.at(seed % 4); }

void checkSeed(int seed) {
  const DType precision = precisionOf(seed);
  Experiment experiment(seed);
  growRandomGraph(experiment, kOps, precision != f32, seed >= kFirstWithImages);

  const auto stages = experiment.interpretEveryStage(precision);
  double bound = tolerance(f32, kWork);
  for (size_t i = 1; i < stages.size(); ++i) {
    const auto& [pass, observation] = stages[i];
    SCOPED_TRACE(pass);
    if (pass == "precision")
      bound = tolerance(precision, kWork);
    if (llvm::StringRef(stages[i - 1].first) == passes::kLastArithmeticPass)
      bound = 0;
    expectClose(observation, stages[i - 1].second, bound);
  }
  EXPECT_EQ(bound, 0);

  const Observation compiled = experiment.run({.precision = precision});
  expectClose(compiled, stages.back().second, tolerance(precision, kWork));
  if (precision == bf16)
    expectSameBitsInPairs(experiment, compiled);
  if (seed % 3 == 0) {
    SCOPED_TRACE("unfused, on other threads");
    expectClose(experiment.run({.precision = precision, .fusion = false}, 3), compiled, 0);
  }
  if (seed % 3 == 1 && isOnGpu()) {
    SCOPED_TRACE("offloaded");
    const Offload offload = {.gradients = true, .parameters = true, .activations = true};
    expectClose(experiment.run({.precision = precision, .offload = offload}), compiled, 0);
  }
}

class RandomGraph : public testing::TestWithParam<int> {};

TEST_P(RandomGraph, GivesTheInterpretersResultsAfterEveryPassAndFromItsKernels) {
  checkSeed(GetParam());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraph, testing::Range(0, 16));
INSTANTIATE_TEST_SUITE_P(LongSeeds, RandomGraph, testing::Range(16, kFirstWithImages));
INSTANTIATE_TEST_SUITE_P(LongImages, RandomGraph, testing::Range(kFirstWithImages, 160));

} // namespace
} // namespace ingot::test
