#include "tests/tools/tool.h"

#include <set>

namespace ingot::test {
namespace {

using testing::ContainsRegex;
using testing::Key;
using PlanCommand = ToolTest;

TEST_F(PlanCommand, StatesTheBytesThatARunAllocates) {
  const std::string flags = " --json --threads 3 --precision f16" + kTinyModel;
  Numbers plan = parseNumbers(succeed("plan" + flags).out);
  EXPECT_THAT(plan,
              testing::UnorderedElementsAre(
                  Key("parameters"), Key("peak_bytes"), Key("state_bytes"), Key("activation_bytes"),
                  Key("kernels"), Key("launches"), Key("flops"), Key("bytes_moved"), Key("fits"),
                  Key("device_bytes"), Key("step_estimate_ms"), Key("compute_estimate_ms"),
                  Key("exposed_estimate_ms"), Key("idle_estimate_ms"),
                  Key("tokens_per_second_estimate")));
  // Tokens and positions, a block's matrices, its biases and norms, and the last norm.
  EXPECT_EQ(plan["parameters"], ((256 + 8) * 16) + (12 * 16 * 16) + (13 * 16) + (2 * 16));
  EXPECT_GE(plan["state_bytes"], 16 * plan["parameters"]);
  EXPECT_EQ(plan["peak_bytes"], plan["state_bytes"] + plan["activation_bytes"]);
  EXPECT_EQ(parseNumbers(succeed("train --data random --steps 1" + flags).out)["allocated_bytes"],
            plan["peak_bytes"]);
}

TEST_F(PlanCommand, AccumulationCostsTimeButNoMemory) {
  Numbers one = parseNumbers(succeed("plan --json" + kTinyModel).out);
  Numbers three = parseNumbers(succeed("plan --json --accumulate 3" + kTinyModel).out);
  EXPECT_GT(one["flops"], 0);
  EXPECT_EQ(three["flops"], 3 * one["flops"]);
  EXPECT_GT(three["launches"], one["launches"]);
  EXPECT_EQ(three["peak_bytes"], one["peak_bytes"]);
}

TEST_F(PlanCommand, ABudgetHoldsToTheByte) {
  const std::string plan = "plan --json --threads 2" + kTinyModel + " --memory-budget ";
  const std::string refusal = run(plan + "1KiB").err;
  const std::string before = "the smallest that can be met is ";
  ASSERT_THAT(refusal, testing::HasSubstr(before));
  const int64_t smallest = std::stoll(refusal.substr(refusal.find(before) + before.size()));
  const std::string met = succeed(plan + std::to_string(smallest)).out;
  EXPECT_LE(parseNumbers(met)["peak_bytes"], smallest);
  EXPECT_THAT(met, ContainsRegex(R"("parts":\{"weights":.*"decisions":\["Recomputes )"));
  expectRefused(plan + std::to_string(smallest - 1), before + std::to_string(smallest));
}

TEST_F(PlanCommand, ShowsWhatThePeakHoldsAndWhatIsRecomputed) {
  const std::string plan = succeed("plan --recompute full" + kTinyModel).out;
  EXPECT_THAT(plan, ContainsRegex("\n    optimizer +[0-9.]+ KiB\n"));
  EXPECT_THAT(plan, ContainsRegex("\nRecomputes .*block/\\*/mlp/up \\(8 KiB\\)"));
}

TEST_F(PlanCommand, PlansAModelThatThisMachineCouldNotHold) {
  const Outcome plan = succeed("plan" + kTinyModel + " --set width=262144 --set heads=4096");
  EXPECT_THAT(plan.out, ContainsRegex("peak memory +[0-9.]+ TiB"));
}

TEST_F(PlanCommand, DumpsTheIrAfterEachPassAndTheKernels) {
  succeed("plan --device cpu --zero 0 --recompute none --dump-ir dumps/tiny" + kTinyModel);
  std::set<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(folder / "dumps/tiny"))
    names.insert(file.path().filename());
  EXPECT_THAT(names, testing::Contains(ContainsRegex("^[0-9][0-9]-.*autodiff\\.mlir$")));
  EXPECT_THAT(names, testing::Contains(testing::EndsWith(".ll")));
}

} // namespace
} // namespace ingot::test
