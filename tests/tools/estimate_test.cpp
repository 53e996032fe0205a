// The estimates of `ingot plan`.

#include "tests/tools/tool.h"

#include <fmt/core.h>
#include <ingot/estimate.h>
#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

using testing::ContainsRegex;

class Estimates : public ToolTest {
protected:
  Numbers planOf(const std::string& flags) const {
    return parseNumbers(succeed("plan --json --threads 1" + kTinyModel + " " + flags).out);
  }

  /// By track: its events, their milliseconds, and when the last one ends.
  struct Track {
    int events = 0;
    double busy = 0, end = 0;
  };
  std::map<std::string, Track> readTimeline(std::string_view file) const {
    std::map<int, std::string> names;
    std::map<std::string, Track> tracks;
    const auto trace = nlohmann::json::parse(folder.read(file));
    for (const auto& event : trace.at("traceEvents")) {
      const int process = event.at("pid");
      const int thread = event.at("tid");
      if (event.at("ph") == "M") {
        names[event.at("name") == "process_name" ? process : thread] = event.at("args").at("name");
        continue;
      }
      Track& track = tracks[names.at(process) + ": " + names.at(thread)];
      const double start = event.at("ts").get<double>() / 1e3;
      const double length = event.at("dur").get<double>() / 1e3;
      EXPECT_GE(start, track.end - 1e-6) << event;
      track = {track.events + 1, track.busy + length, start + length};
    }
    return tracks;
  }
};

TEST_F(Estimates, OfOneCpuAreItsFlopsBytesAndLaunchesAtTheGivenRates) {
  Numbers plan = planOf("--accumulate 3 --f32-tflops 0.002 --attention-tflops 0.002 "
                        "--memory-bandwidth 5 --launch-latency 7");
  const double expected =
      (plan["flops"] / 2e6) + (plan["bytes_moved"] / 5e6) + (plan["launches"] * 7e-3);
  EXPECT_NEAR(plan["step_estimate_ms"], expected, 1e-9);
  EXPECT_EQ(plan["compute_estimate_ms"], plan["step_estimate_ms"]);
  EXPECT_NEAR(plan["tokens_per_second_estimate"], 3 * 4 * 8 / expected * 1e3, 1e-3);
}

TEST_F(Estimates, SayWhetherThePlanFitsToTheByte) {
  const auto peak = static_cast<int64_t>(planOf("")["peak_bytes"]);
  EXPECT_EQ(planOf(fmt::format("--device-memory {}", peak)).at("fits"), 1);
  EXPECT_EQ(planOf(fmt::format("--device-memory {}", peak - 1)).at("fits"), 0);
  EXPECT_THAT(succeed("plan --device-memory 1KiB" + kTinyModel).out,
              ContainsRegex("\nfits +no: .* of the 1.00 KiB.*\n  exposed communication +0.000 ms"));
  expectRefused("plan --network-bandwidth 0", "--network-bandwidth");
}

TEST_F(Estimates, ExposeASlowLinkOnlyWhereItIsCrossed) {
  const std::string job =
      "--ranks 2 --zero 3 --bucket-size 0 --accumulate 4 --network-latency 0.001 "
      "--launch-latency 0.001";
  const std::string slow = job + " --network-bandwidth 0.00001";
  EXPECT_EQ(planOf(slow)["step_estimate_ms"], planOf(job)["step_estimate_ms"]);
  Numbers plan = planOf(slow + " --gpus-per-node 1 --timeline step.json");
  const double sending = plan["bytes_sent"] / 10;
  EXPECT_GE(plan["step_estimate_ms"], sending);
  // Some kernels run beside the collectives.
  EXPECT_LT(plan["exposed_estimate_ms"], sending - (0.1 * plan["compute_estimate_ms"]));

  auto tracks = readTimeline("step.json");
  EXPECT_EQ(tracks["rank 0: kernels"].events, plan["launches"]);
  EXPECT_NEAR(tracks["rank 0: kernels"].busy, plan["compute_estimate_ms"], 1e-6);
  EXPECT_NEAR(tracks["rank 0: collectives"].busy / sending, 1, 1e-5);
  EXPECT_NEAR(tracks["rank 0: tasks"].end, plan["step_estimate_ms"], 1e-6);

  // A stored program knows its nodes.
  succeed("compile -o two.ingot --ranks 2 --zero 3 --bucket-size 0 --gpus-per-node 1" + kTinyModel);
  const Estimate stored =
      estimate(Program::load(folder / "two.ingot"),
               {.threads = 1,
                .microBatches = 4,
                .cluster = {.launchLatency = 1e-3, .betweenNodes = {1e-5, 1e-3}}});
  EXPECT_DOUBLE_EQ(stored.stepMilliseconds, plan["step_estimate_ms"]);
}

TEST_F(Estimates, NameTheLayoutInFlagsThatGiveItAgain) {
  const std::string plan = "plan --json --ranks 4" + kTinyModel + " ";
  const std::string first =
      succeed(plan + "--recompute full --sequence-parallel --tensor-parallel 2 --reduction native")
          .out;
  const std::string layout = parseString(first, "layout");
  EXPECT_EQ(layout,
            "--zero 0 --tensor-parallel 2 --sequence-parallel --reduction native --recompute full");
  EXPECT_EQ(succeed(plan + layout).out, first);
}

TEST_F(Estimates, OfAPipelineAreAStagesAndIdleAsTheFormulaSays) {
  // Matmuls take all the time, and the head's are a thousandth of a block's.
  const std::string model = "--set layers=4 --set width=512 --set vocab=4 --set tied_head=false "
                            "--accumulate 8 --memory-bandwidth 1e9 --launch-latency 1e-6 ";
  const std::string stages = model + "--ranks 2 --pipeline-parallel 2 ";
  Numbers whole = planOf(model);
  Numbers stage = planOf(stages + "--timeline step.json");
  EXPECT_EQ(stage["parameters"], whole["parameters"]);
  EXPECT_NEAR(stage["flops"] / whole["flops"], 0.5, 0.01);
  EXPECT_NEAR(stage["state_bytes"] / whole["state_bytes"], 0.5, 0.01);
  EXPECT_NEAR(stage["compute_estimate_ms"] / whole["compute_estimate_ms"], 0.5, 0.01);
  // The first stage sends each micro-batch's residual stream, and a few sums.
  EXPECT_EQ(stage.at("stage"), 0);
  EXPECT_NEAR(stage["bytes_sent"] / (8 * 4 * 8 * 512 * sizeof(float)), 1, 0.01);

  auto tracks = readTimeline("step.json");
  EXPECT_EQ(tracks["rank 0: to stage 1"].events, stage["messages"]);
  EXPECT_EQ(tracks["rank 0: kernels"].events, stage["launches"]);
  EXPECT_NEAR(std::max(tracks["rank 0: tasks"].end, tracks["rank 1: tasks"].end),
              stage["step_estimate_ms"], 1e-6);

  const auto idleShare = [](Numbers plan) {
    return plan["idle_estimate_ms"] / plan["compute_estimate_ms"];
  };
  EXPECT_NEAR(idleShare(stage), 1.0 / 8, 0.02);
  EXPECT_NEAR(idleShare(planOf(stages + "--pipeline-schedule interleaved")), 1.0 / 16, 0.02);
  EXPECT_NEAR(idleShare(planOf(stages + "--pipeline-schedule zero-bubble")), 1.0 / 24, 0.02);
}

using LongEstimates = Estimates;

TEST_F(LongEstimates, TheTimelineOfALongStepIsBoundedAndEndsWithIt) {
  Numbers plan = planOf("--accumulate 65536 --timeline step.json");
  EXPECT_LT(std::filesystem::file_size(folder / "step.json"), 32_MiB);
  EXPECT_NEAR(readTimeline("step.json")["rank 0: tasks"].end / plan["step_estimate_ms"], 1, 1e-9);
  expectRefused("plan --timeline text.txt", "text.txt");
}

} // namespace
} // namespace ingot::test
