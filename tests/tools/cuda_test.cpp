#include "tests/runtime/cuda/knob.h"
#include "tests/support/tolerance.h"
#include "tests/tools/trace.h"

namespace ingot::test {
namespace {

using testing::ContainsRegex;

const std::string kTrain = "train --device cuda --data random --steps 3 --json" + kTinyModel;

class WithoutAGpu : public ToolTest {
  Knob hidden_{"CUDA_VISIBLE_DEVICES", ""};
};

class OnTheSimulatedGpu : public ToolTest {
  Knob libraries_{"LD_LIBRARY_PATH", INGOT_SIMULATED_GPU};
};

/// For tests that compile a model several times.
using LongOnTheSimulatedGpu = OnTheSimulatedGpu;
using LongWithoutAGpu = WithoutAGpu;

TEST_F(WithoutAGpu, PlanNeedsOnlyAnArchitecture) {
  expectRefused("plan --device cuda" + kTinyModel,
                "to plan or compile without a GPU, name one: --arch");
  const std::string json = succeed("plan --device cuda --arch sm_90 --json" + kTinyModel).out;
  Numbers plan = parseNumbers(json);
  EXPECT_GT(plan["bytes_moved"], plan["parameters"] * 16);
  // So small a model is bound by memory in every launch.
  EXPECT_NEAR(plan["roofline_estimate_ms"], plan["bytes_moved"] / 3350e6, 1e-9);
  EXPECT_EQ(parseString(json, "roofline_gpu"), "H100 SXM");
}

TEST_F(WithoutAGpu, AGpusNameGivesItsArchitectureRatesAndMemory) {
  const auto plan = [&](const std::string& flags) {
    return succeed("plan --json " + flags + kTinyModel).out;
  };
  const std::string h100 = plan("--device cuda --arch sm_90a");
  EXPECT_EQ(plan("--arch H100"), h100);
  EXPECT_EQ(parseNumbers(h100)["device_bytes"], 76_GiB);
  Numbers h200 = parseNumbers(plan("--device cuda --arch h200"));
  EXPECT_EQ(h200["device_bytes"], 136_GiB);
  EXPECT_LT(h200["step_estimate_ms"], parseNumbers(h100)["step_estimate_ms"]);
  expectRefused("plan --device cpu --arch h100", "is a GPU");
  expectRefused("plan --device cuda --arch h1000", "h100, h200");
}

TEST_F(WithoutAGpu, OnlyCompilingForOneNeedsNvrtc) {
  EXPECT_THAT(shell("ldd " INGOT_TOOLS "/ingot").out, testing::Not(ContainsRegex("nvrtc")));
  for (const char* library : {"./missing.so", "libm.so.6"}) {
    const Knob nvrtc("INGOT_NVRTC", library);
    expectRefused("plan --device cuda --arch sm_90", "needs the NVRTC of CUDA 13");
  }
}

TEST_F(LongWithoutAGpu, AProgramCompiledHereRunsOnlyOnAGpuThatSuitsIt) {
  const std::string run = " --data random --steps 2 --log ";
  expectRefused("compile -o x --device cuda", "to plan or compile without a GPU, name one: --arch");
  succeed("compile -o old.ingot --device cuda --arch sm_80" + kTinyModel);
  succeed("compile -o new.ingot --device cuda --arch sm_90" + kTinyModel);
  EXPECT_EQ(parseString(succeed("inspect --json new.ingot").out, "arch"), "sm_90");
  expectRefused("ingot-run old.ingot" + run + "ahead", "cannot use CUDA: ");

  const Knob simulated("LD_LIBRARY_PATH", INGOT_SIMULATED_GPU);
  expectRefused("ingot-run new.ingot" + run + "ahead", "compiled for sm_90");
  succeed("ingot-run old.ingot" + run + "ahead");
  succeed("train --device cuda" + kTinyModel + run + "direct");
  EXPECT_EQ(readResults("ahead"), readResults("direct"));
}

TEST_F(LongOnTheSimulatedGpu, OffloadsWhatIsNamedAndLogsTheSameBits) {
  const std::string plan = "plan --device cuda" + kTinyModel;
  EXPECT_THAT(
      succeed(plan + " --offload").out,
      ContainsRegex("host's memory: optimizer state \\([^)]*\\), gradients \\([^)]*\\)\\."));
  folder.write("run.toml", R"(offload = ["parameters", "activations"])");
  EXPECT_THAT(succeed(plan + " --config run.toml").out,
              ContainsRegex("host's memory: parameters .*, saved activations"));
  EXPECT_GT(parseNumbers(succeed(plan + " --json --offload").out).at("host_bytes"), 0);

  succeed(kTrain + " --log plain");
  succeed(kTrain + " --offload all --log offloaded --sample 4 --profile");
  EXPECT_EQ(readResults("offloaded"), readResults("plain"));
  EXPECT_GT(Trace(folder.read("ingot-trace.json")).events.at("rank 0: to the host"), 0);
}

TEST_F(OnTheSimulatedGpu, AProfileAccountsForTheWholePlanAndChangesNoBit) {
  succeed(kTrain + " --accumulate 2 --log plain");
  EXPECT_THAT(succeed(kTrain + " --accumulate 2 --log profiled --profile --profile-rows 0").err,
              ContainsRegex("data sheet of the A100.*backward +cuBLASLt +bf16"));
  EXPECT_EQ(readResults("profiled"), readResults("plain"));
  const std::string plan = succeed("plan --device cuda --accumulate 2 --json" + kTinyModel).out;
  Trace(folder.read("ingot-trace.json")).expectToCover(parseNumbers(plan));
}

TEST_F(LongOnTheSimulatedGpu, ResumesWhatACpuHasSaved) {
  const std::string train = "train --data random --precision f32 --min-lr 1e-3" + kTinyModel;
  succeed(train + " --steps 4 --log cpu.jsonl");
  succeed(train + " --steps 2 --log mixed.jsonl --out run");
  succeed(train + " --steps 4 --log mixed.jsonl --out run --resume --device cuda");
  ASSERT_EQ(readLog("mixed.jsonl").size(), 4);
  const double expected = readLog("cpu.jsonl").back().at("loss");
  EXPECT_NEAR(readLog("mixed.jsonl").back().at("loss"), expected, expected * 1e-5);
}

TEST_F(LongOnTheSimulatedGpu, TrainsInBf16InThePlansBytes) {
  succeed(kTrain + " --accumulate 2 --log gpu.jsonl >gpu.json");
  succeed(kTrain + " --accumulate 2 --log cpu.jsonl --device cpu --precision bf16");
  const std::vector<Numbers> onGpu = readLog("gpu.jsonl");
  const std::vector<Numbers> onCpu = readLog("cpu.jsonl");
  ASSERT_EQ(onGpu.size(), 3);
  for (size_t step = 0; step < onGpu.size(); ++step) {
    const double expected = onCpu.at(step).at("grad_norm");
    EXPECT_NEAR(onGpu[step].at("grad_norm"), expected, expected * tolerance(bf16));
  }
  const std::string plan = succeed("plan --device cuda --precision bf16" + kTinyModel).out;
  const auto bytes =
      static_cast<uint64_t>(parseNumbers(folder.read("gpu.json"))["allocated_bytes"]);
  EXPECT_THAT(plan, ContainsRegex("peak memory +" + formatBytes(bytes)));
  EXPECT_THAT(plan, ContainsRegex("roofline .* ms a step .an estimate .* A100"));
}

TEST_F(OnTheSimulatedGpu, WarnsOfAMatmulThatLeavesTheLibrary) {
  EXPECT_THAT(succeed(kTrain).err, testing::Not(ContainsRegex("warning")));
  const Knob algorithms("INGOT_SIM_ALGORITHMS", "none");
  EXPECT_THAT(
      succeed(kTrain).err,
      ContainsRegex("ingot: warning: cuBLASLt [0-9.]+ has no algorithm .* bf16 .* ms a call"));
}

TEST_F(LongOnTheSimulatedGpu, TunesOnceAndSaysSo) {
  const Knob cache("INGOT_CACHE_DIR", folder / "cache");
  EXPECT_THAT(succeed(kTrain + " --tune").err, ContainsRegex("tuned the matmul"));
  EXPECT_THAT(succeed(kTrain + " --tune").err, testing::Not(ContainsRegex("tuned the matmul")));
  EXPECT_THAT(succeed("train --data random --steps 1 --tune" + kTinyModel).err,
              ContainsRegex("nothing to tune on a CPU"));
}

TEST_F(OnTheSimulatedGpu, AGpuThatWillNotDoGetsOneMessage) {
  const Knob memory("INGOT_SIM_MEMORY_BYTES", "1000000");
  expectRefused(kTrain + " --set width=512", "of GPU memory for ");
  const Knob version("INGOT_SIM_DRIVER_VERSION", "12080");
  expectRefused(kTrain, "install driver 580 or later");
}

TEST_F(LongOnTheSimulatedGpu, AProgramThatDoesNotSuitTheGpuGetsOneMessage) {
  expectRefused(kTrain + " --arch sm_90", "compiled for sm_90");
  const Knob memory("INGOT_SIM_MEMORY_BYTES", "1000000");
  expectRefused(kTrain, "of GPU memory, but Simulated GPU");
}

TEST_F(LongOnTheSimulatedGpu, TrainsOnPackedDocumentsAsTheCpuDoes) {
  folder.write("a.jsonl", "{\"text\": \"abc\"}\n{\"prompt\": \"de\", \"completion\": \"fg\"}\n");
  const std::string flags =
      " --data a.jsonl --val-fraction 0 --steps 3 --lr 0.01 --precision f32 --json" + kTinyModel;
  for (const char* command : {"train --model gpt-tiny", "train --model llama-tiny"}) {
    const std::string train = command + flags;
    EXPECT_NEAR(parseNumbers(succeed(train + " --device cuda").out).at("loss"),
                parseNumbers(succeed(train).out).at("loss"), 1e-4);
  }
}

} // namespace
} // namespace ingot::test
