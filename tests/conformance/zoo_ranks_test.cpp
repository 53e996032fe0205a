// Every model of the zoo with its state shared among two ranks and, on a GPU, in the host's memory.

#include "tests/conformance/small_zoo.h"
#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"

namespace ingot::test {
namespace {

class EachModelOnRanks : public testing::TestWithParam<std::string_view> {};

/// The loss and the norm of two steps, and then all weights.
Values traceOf(const MeanOfOutput& model, const Program& program) {
  Trainer trainer = MeanOfOutput::start(program);
  Values trace;
  for (int step = 0; step < 2; ++step) {
    const StepResult result = model.step(trainer);
    EXPECT_FALSE(result.skipped);
    trace.insert(trace.end(), {result.loss, result.gradNorm});
  }
  for (const std::string& path : model.graph.parameterPaths())
    std::ranges::copy(trainer.get(path), std::back_inserter(trace));
  return trace;
}

TEST_P(EachModelOnRanks, ZeroThreeAndOffloadChangeNoBit) {
  if (ranOnRanks({2}))
    return;
  const MeanOfOutput model(smallModel(GetParam()));
  const Program sharded = compileOnce(
      model.graph,
      {.precision = f16, .sharding = {.ranks = 2, .zero = 3}, .offload = {true, true, true, true}});
  EXPECT_TRUE(std::ranges::any_of(sharded.layouts(), &ParameterLayout::sharded));
  EXPECT_EQ(sharded.plan().hostBytes > 0, isOnGpu());
  EXPECT_TRUE(sameBits(traceOf(model, sharded),
                       traceOf(model, compileOnce(model.graph, {.precision = f16}))));
}

INSTANTIATE_TEST_SUITE_P(LongZoo, EachModelOnRanks, testing::ValuesIn(smallPresets()),
                         nameOfPreset);

} // namespace
} // namespace ingot::test
