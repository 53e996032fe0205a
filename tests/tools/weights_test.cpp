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

TEST_F(Weights, OnlyTheKnownTypesHoldFrozenOnes) { expectRefused("plan --frozen fp4", "--frozen"); }

// `ingot train --model llama-tiny --lora 1 --lora-targets q_proj --frozen nf4` wrote it, at the
// sizes in its manifest, and `ingot eval` then gave this loss. It is never made again.
TEST_F(Weights, AStoredCheckpointOfFormat2KeepsItsLoss) {
  fs::copy("fixtures/checkpoint_v2", folder / "stored");
  fs::copy("fixtures/released/tokens.bin", folder / "tokens.bin");
  const Outcome result = succeed("eval --json --weights stored --data tokens.bin");
  EXPECT_NEAR(parseNumbers(result.out).at("loss"), 5.5431104, 1e-5);
}

TEST_F(LongWeights, ARunInNf4ResumesSamplesAndExportsTheModelThatItTrained) {
  fs::copy("fixtures/pretrained/gpt2", folder / "base");
  const std::string data = " --data text.txt --seq 16 --batch 2";
  const auto lossOf = [&](const std::string& flags) {
    return parseNumbers(succeed("eval --json " + flags + data).out).at("loss");
  };
  const std::string train = "train --schedule constant --warmup 0 --lr 0.03" + data;
  const std::string start = train + " --model base --lora 2 --frozen nf4";
  succeed(start + " --steps 4 --out unbroken");
  succeed(start + " --steps 2 --out run");
  succeed(train + " --steps 4 --out run --resume");
  EXPECT_TRUE(readTensors("run") == readTensors("unbroken"));
  succeed("compile --model base --lora 2 --frozen nf4 --seq 16 --batch 2 -o step.ingot");
  succeed("ingot-run step.ingot --weights base --data text.txt --schedule constant --warmup 0 "
          "--lr 0.03 --steps 4 --out deployed");
  EXPECT_TRUE(readTensors("deployed") == readTensors("unbroken"));

  const double loss = lossOf("--weights run");
  succeed("export --weights run -o merged");
  EXPECT_NEAR(lossOf("--model merged"), loss, 1e-5 * loss);
  succeed("export --adapter --weights run -o adapter");
  EXPECT_EQ(lossOf("--weights adapter --frozen nf4"), loss);
  EXPECT_NE(lossOf("--weights adapter"), loss);
  EXPECT_NE(lossOf("--model base --frozen nf4"), lossOf("--model base"));
  const std::string generate = "generate --prompt abc --tokens 8 --temperature 0 ";
  EXPECT_EQ(succeed(generate + "--weights run").out, succeed(generate + "--model merged").out);
  expectRefused(train + " --model base --frozen nf4", "--lora");
}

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
TEST_F(LongWeights, AdaptersOfLlama8bInNf4FitIn9GiB) {
  const Outcome plan = succeed("plan --json --model llama-8b --lora 16 --frozen nf4 --seq 2048 "
                               "--recompute full --device cuda --arch sm_90");
  EXPECT_LE(parseNumbers(plan.out).at("peak_bytes"), 9_GiB);
}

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
