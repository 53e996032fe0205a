// Weights in 16 bits: what a plan says of them, what a process takes, and what an export holds.

#include "tests/tools/tool.h"

#include <fmt/core.h>
#include <ingot/types.h>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

class Weights : public ToolTest {
protected:
  /// Trains adapters on a copy of a fixture that is gone by the second half of the run. Returns
  /// the weights that are then exported.
  std::string exportAfterTraining(const std::string& fixture, const std::string& flags) const {
    const std::string train = "train --data random --seq 16 --batch 2 --out run --keep 1 " + flags;
    fs::copy("fixtures/pretrained/" + fixture, folder / "base");
    succeed(train + " --model base --lora 2 --steps 2");
    fs::remove_all(folder / "base");
    succeed(train + " --resume --steps 4 --save-every 1");
    succeed("export --weights run -o tuned");
    const std::string weights = folder.read("tuned/model.safetensors");
    fs::remove_all(folder / "run");
    fs::remove_all(folder / "tuned");
    return weights;
  }

  void expectOriginalBits(const std::string& fixture, const std::string& precision) const {
    const std::string held = exportAfterTraining(fixture, precision);
    EXPECT_FALSE(held.empty());
    EXPECT_TRUE(held == exportAfterTraining(fixture, precision + " --frozen f32"));
  }
};
using LongWeights = Weights;

TEST_F(Weights, AnExportAfterTrainingInBf16HasTheBasesBits) {
  expectOriginalBits("gpt2", "--precision bf16");
}

TEST_F(LongWeights, AnExportAfterTrainingInF16HasTheBasesBits) {
  expectOriginalBits("llama", "--precision f16 --loss-scale 16");
}

TEST_F(Weights, OnlyTheKnownTypesHoldFrozenOnes) { expectRefused("plan --frozen nf4", "--frozen"); }

TEST_F(LongWeights, ThePlanThatARefusalNamesPeaksAtThatVerySize) {
  const std::string plan = "plan --json --threads 1 --model llama-tiny --set layers=2 --ranks 4 "
                           "--zero 3 --memory-budget ";
  const std::string refusal = run(plan + "1").err;
  const std::string before = "the smallest that can be met is ";
  ASSERT_THAT(refusal, testing::HasSubstr(before));
  const int64_t smallest = std::stoll(refusal.substr(refusal.find(before) + before.size()));
  EXPECT_EQ(parseNumbers(succeed(plan + std::to_string(smallest)).out)["peak_bytes"], smallest);
  expectRefused(plan + std::to_string(smallest - 1), before + std::to_string(smallest));
  // Nor does a wider budget come upon a smaller plan.
  for (const int64_t more : {64_KiB, 256_KiB, 1_MiB})
    EXPECT_GE(parseNumbers(succeed(plan + std::to_string(smallest + more)).out)["peak_bytes"],
              smallest);
}

#ifdef INGOT_SIMULATED_GPU
TEST_F(LongWeights, AdaptersOfLlama8bFitIn18GiBAndAWideBudgetCostsNothing) {
  const std::string plan =
      "plan --json --model llama-8b --lora 16 --seq 2048 --device cuda --arch sm_90 ";
  Numbers tight = parseNumbers(succeed(plan + "--recompute full").out);
  EXPECT_LE(tight["peak_bytes"], 18_GiB);
  Numbers wide = parseNumbers(succeed(plan + "--memory-budget 40GiB").out);
  EXPECT_FALSE(wide.contains("host_bytes"));
  EXPECT_EQ(wide, parseNumbers(succeed(plan).out));
  EXPECT_LT(wide["roofline_estimate_ms"], tight["roofline_estimate_ms"]);
}
#endif

#ifndef INGOT_SANITIZE // ASan takes memory of its own.
TEST_F(LongWeights, ResidentMemoryFollowsThePlanOfAdaptersFromLoadingToSaving) {
  const std::string model = " --model gpt2 --set layers=8 --seq 16 --batch 1 --threads 1";
  succeed("compile -o step.ingot --lora 4 --precision bf16" + model);
  const Numbers plan = parseNumbers(succeed("inspect --json step.ingot").out);
  ASSERT_LT(plan.at("peak_bytes"), 2.3 * plan.at("parameters"));
  const auto expectPlannedPeak = [&](const std::string& command) {
    Process process = start(command + " --data random");
    ASSERT_EQ(process.wait(), 0) << folder.read(".started.err");
    // The table alone would take 147 MiB in f32.
    EXPECT_NEAR(static_cast<double>(process.peakResidentBytes()), plan.at("peak_bytes"), 40_MiB)
        << command;
  };
  expectPlannedPeak("ingot-run step.ingot --steps 1 --out first");
  expectPlannedPeak("ingot-run step.ingot --steps 2 --out first --resume");
  succeed("export --weights first -o base");
  expectPlannedPeak("ingot-run step.ingot --steps 1 --out second --weights base");
  expectPlannedPeak("train --model base --lora 4 --precision bf16 --seq 16 --threads 1 --steps 1");
}
#endif

} // namespace
} // namespace ingot::test
