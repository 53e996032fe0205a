// Every schedule gives the bits of one rank, with dropout on.

#include "tests/pipelines/experiment.h"

#include <fmt/format.h>

namespace ingot::test {
namespace {

TEST(Pipeline, EachScheduleOnThreeStagesHasTheBitsOfOneRank) {
  if (ranOnRanks({3}))
    return;
  const Experiment gpt("gpt-tiny");
  const Values alone = gpt.trace({.precision = f16});
  for (const PipelineSchedule schedule : kSchedules)
    EXPECT_TRUE(sameBits(gpt.trace({.precision = f16, .sharding = pipelineOf(3, schedule)}), alone))
        << static_cast<int>(schedule);
}

/// The model, the stages, and whether each stage has two data ranks under ZeRO.
using Case = std::tuple<std::string, int, bool>;
class OnStages : public testing::TestWithParam<Case> {};

TEST_P(OnStages, EachScheduleAndPrecisionHasTheBitsOfOneRank) {
  const auto& [model, stages, shards] = GetParam();
  if (ranOnRanks({stages * (shards ? 2 : 1)}))
    return;
  const Experiment experiment(model == "imported" ? model : model + "-tiny");
  for (int turn = 0; const DType precision : {f32, bf16, f16}) {
    const Values alone = experiment.trace({.precision = precision});
    for (const PipelineSchedule schedule : kSchedules) {
      // Each schedule and each precision meets each of ZeRO's stages.
      const int zero = shards ? 1 + ((turn + static_cast<int>(schedule)) % 3) : 0;
      EXPECT_TRUE(sameBits(experiment.trace({.precision = precision,
                                             .sharding = pipelineOf(stages, schedule, zero)}),
                           alone))
          << fmt::format("{}, schedule {}, ZeRO {}", toString(precision),
                         static_cast<int>(schedule), zero);
    }
    ++turn;
  }
}

INSTANTIATE_TEST_SUITE_P(LongStages, OnStages,
                         testing::Combine(testing::Values("gpt", "t5", "unet", "imported"),
                                          testing::Values(2, 3, 4), testing::Bool()),
                         [](const testing::TestParamInfo<Case>& info) {
                           return fmt::format("{}_{}{}", std::get<0>(info.param),
                                              std::get<1>(info.param),
                                              std::get<2>(info.param) ? "_zero" : "");
                         });

class EachModelOnStages : public testing::TestWithParam<std::string_view> {};

TEST_P(EachModelOnStages, HasTheBitsOfOneRankWithRecompute) {
  if (ranOnRanks({3}))
    return;
  const Experiment experiment(GetParam());
  CompileOptions options = {.precision = bf16};
  const Values alone = experiment.trace(options);
  options.sharding = pipelineOf(3, PipelineSchedule::zeroBubble);
  options.recompute = Recompute::full;
  EXPECT_TRUE(sameBits(experiment.trace(options), alone));
}

INSTANTIATE_TEST_SUITE_P(LongZoo, EachModelOnStages, testing::ValuesIn(smallPresets()),
                         nameOfPreset);

} // namespace
} // namespace ingot::test
