// The kernels that cut, pad and join tensors, on real ranks, against the interpreter on one.

#include "tests/conformance/tensor_group.h"
#include "tests/ranks/launch.h"
#include "tests/support/device.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>

namespace ingot::test {
namespace {

TEST(LongTensorKernels, RandomGraphsWithRandomHintsGiveTheInterpretersResults) {
  if (ranOnRanks({2}))
    return;
  for (int seed = 0; seed < (isOnGpu() ? 4 : 16); ++seed) {
    SCOPED_TRACE(seed);
    const DType precision = seed % 3 == 1 ? bf16 : f32;
    Experiment e(seed);
    growHintedGraph(e, precision != f32);
    const Sharding sharding = {.ranks = 2, .tensorParallel = 2, .sequenceParallel = seed % 2 == 1};
    expectClose(e.run({.precision = precision, .sharding = sharding}, 1), e.interpret(precision),
                tolerance(precision, {.roundings = 16, .terms = 256}));
  }
}

} // namespace
} // namespace ingot::test
