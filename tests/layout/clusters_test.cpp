// The search for GPUs. All times are estimates, and the one GPU that runs is simulated.

#include "tests/layout/exhaustive.h"
#include "tests/tools/tool.h"

#include <chrono>

namespace ingot::test {
namespace {

using LayoutOnAGpu = ToolTest;

TEST_F(LayoutOnAGpu, ARunTakesTheMemoryThatItsGpuHas) {
  const Outcome outcome =
      shell("LD_LIBRARY_PATH=" INGOT_SIMULATED_GPU " INGOT_SIM_MEMORY_BYTES=1073741824 " +
            commandFor("train --device cuda --layout auto --data random --steps 1" + kTinyModel));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::ContainsRegex("and 8[0-9][0-9][.0]* MiB a rank"));
}

LayoutCase onH100s(const std::string& preset, std::vector<std::string> settings) {
  settings.insert(settings.end(), {"layers=4", "heads=16", "kv_heads=4", "width=2048"});
  return {{.name = preset, .settings = settings, .seq = 2048, .batch = 1},
          {.precision = bf16,
           .device = DeviceKind::cuda,
           .arch = "h100",
           .sharding = {.ranks = 4, .ranksPerNode = 2}}};
}

TEST(LongLayoutSearch, IsNearTheBestOfAllLayoutsOnGpus) {
  onH100s("llama-8b", {"hidden=5632", "vocab=32000"}).expectNearTheBest();
}

TEST(LongLayoutSearch, IsNearTheBestOfAllLayoutsOfAMixture) {
  onH100s("mixtral-8x7b", {"hidden=2048", "experts=4"}).expectNearTheBest();
}

class LongLargeModel : public ToolTest,
                       public testing::WithParamInterface<std::pair<const char*, int>> {};

TEST_P(LongLargeModel, IsPlannedWithinAMinuteAndCompiles) {
  const auto [model, ranks] = GetParam();
  const std::string flags = fmt::format(" --model {0} --device cuda --arch h100 --ranks {1} "
                                        "--accumulate {1} ",
                                        model, ranks);
  const auto begin = std::chrono::steady_clock::now();
  Process process =
      startShell("INGOT_CACHE_MIB=0 exec " + commandFor("plan --json --layout auto" + flags));
  ASSERT_EQ(process.wait(), 0) << folder.read(".started.err");
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - begin;
  const std::string plan = folder.read(".started.out");
  const std::string layout = parseString(plan, "layout");
  fmt::print("{:.1f} s and {} for {}\n", time.count(), formatBytes(process.peakResidentBytes()),
             layout);
#ifndef INGOT_SANITIZE
  EXPECT_LE(time.count(), 60);
  EXPECT_LE(process.peakResidentBytes(), 8_GiB);
#endif
  EXPECT_EQ(parseNumbers(plan).at("fits"), 1);

  succeed("compile -o step.ingot" + flags + layout);
  const uint64_t peak = Program::load(folder / "step.ingot").plan().peakBytes;
  EXPECT_EQ(peak, parseNumbers(plan).at("peak_bytes"));
  EXPECT_LE(peak, 76_GiB);
}

INSTANTIATE_TEST_SUITE_P(LongShapes, LongLargeModel,
                         testing::Values(std::pair("llama-70b", 64), std::pair("llama-405b", 1024),
                                         std::pair("mixtral-8x7b", 32)));

} // namespace
} // namespace ingot::test
