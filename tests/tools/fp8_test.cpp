// `--precision fp8` with the other flags.

#include "tests/runtime/cuda/knob.h"
#include "tests/support/tolerance.h"
#include "tests/tools/tool.h"

#include <fmt/format.h>

#ifdef INGOT_TEST_RANKS
#include "tests/ranks/launch.h"
#endif

namespace ingot::test {
namespace {

using testing::HasSubstr;

/// Its 24 rows need padding on a GPU.
const std::string kLlama = " --model llama-tiny --set layers=1 --set heads=2 --set kv_heads=2 "
                           "--set width=32 --set hidden=64 --seq 12 --batch 2 --threads 1";
const std::string kTrain =
    "train --data text.txt --precision fp8 --accumulate 2 --lr 0.01 --min-lr 0.01" + kLlama;

class Fp8Tools : public ToolTest {
protected:
  /// The log of three steps.
  std::vector<Numbers> train(const std::string& flags, [[maybe_unused]] int ranks = 1) {
    const std::string log = fmt::format("{}.jsonl", runs_++);
    std::string command = commandFor(fmt::format("{} --steps 3 --log {} {}", kTrain, log, flags));
#ifdef INGOT_TEST_RANKS
    if (ranks > 1)
      command = fmt::format("'{}' {}", fmt::join(launcher(ranks, folder.path()), "' '"), command);
#endif
    const Outcome outcome = shell(command);
    EXPECT_EQ(outcome.status, 0) << flags << "\n" << outcome.err;
    EXPECT_THAT(outcome.err, testing::Not(HasSubstr("warning")));
    return readResults(log);
  }

  static void expectNear(const std::vector<Numbers>& actual, const std::vector<Numbers>& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (const char* field : {"loss", "grad_norm"})
      EXPECT_NEAR(actual.at(0).at(field), expected.at(0).at(field),
                  tolerance(bf16) * expected.at(0).at(field));
  }

private:
  int runs_ = 0;
};

using LongFp8Tools = Fp8Tools;

TEST_F(Fp8Tools, KeepsItsBitsUnderRecomputeAndResume) {
  const std::vector<Numbers> plain = train("");
  EXPECT_NE(train("--precision bf16"), plain);
  for (const char* flags : {"--recompute selective", "--recompute full", "--fusion off"})
    EXPECT_EQ(train(flags), plain) << flags;

  succeed(kTrain + " --steps 1 --out run --log resumed");
  succeed("train --data text.txt --steps 3 --out run --resume --log resumed");
  const auto steps = [](std::vector<Numbers> log) {
    std::erase_if(log, [](const Numbers& line) { return !line.contains("grad_norm"); });
    return log;
  };
  EXPECT_EQ(steps(readResults("resumed")), steps(plain));
}

TEST_F(Fp8Tools, ThePlanCountsItsLayersAndRefusesExpertParallelism) {
  EXPECT_THAT(succeed("plan --precision fp8 --set hidden=40 --model llama-tiny --set layers=1").out,
              testing::ContainsRegex("Multiplies . linear layers in fp8, and not the . whose"));
  expectRefused("plan --precision fp8 --model moe-tiny --ranks 2 --expert-parallel 2",
                "fp8 does not work with expert parallelism");
}

TEST_F(Fp8Tools, TheOtherPrecisionsHaveSecondSpellings) {
  const std::string plan = "plan --json" + kTinyModel + " --precision ";
  for (const auto& [second, first] :
       {std::pair("fp32", "f32"), std::pair("bfloat16", "bf16"), std::pair("fp16", "f16")})
    EXPECT_EQ(succeed(plan + second).out, succeed(plan + first).out);
}

TEST_F(LongFp8Tools, WorksWithTheOtherCommands) {
  const std::vector<Numbers> plain = train("--out run --sample 4 --report page.html");
  EXPECT_THAT(folder.read("page.html"), HasSubstr("multiplies in fp8"));
  EXPECT_EQ(train("--verify-passes"), plain);
  const std::string refusal = run(kTrain + " --memory-budget 1").err;
  const std::string before = "can be met is ";
  const uint64_t smallest = std::stoull(refusal.substr(refusal.find(before) + before.size()));
  EXPECT_EQ(train(fmt::format("--memory-budget {}", smallest)), plain);
  succeed("eval --weights run --data text.txt --precision fp8");
  succeed("generate --weights run --precision fp8 --prompt a --tokens 4");
  EXPECT_THAT(succeed("doctor --data text.txt --precision fp8" + kLlama).out, HasSubstr("in fp8"));

  succeed("compile -o step.ingot --precision fp8" + kLlama);
  succeed("ingot-run step.ingot --data text.txt --accumulate 2 --lr 0.01 --min-lr 0.01 --steps 3 "
          "--log ahead");
  EXPECT_EQ(readResults("ahead"), plain);

  const std::string adapters = "--weights run --lora 16";
  EXPECT_EQ(train(adapters), train(adapters + " --frozen f32"));
}

TEST_F(LongFp8Tools, LlamaTinyLearnsTextAsWellAsInBf16) {
  shell("cd /usr/share/common-licenses && cat Apache-2.0 GFDL-1.3 GPL-2 LGPL-2.1 MPL-1.1 MPL-2.0 "
        "GPL-3 >\"$OLDPWD/licences.txt\"");
  const auto lossIn = [&](const std::string& precision) {
    return parseNumbers(succeed("train --model llama-tiny --data licences.txt --steps 600 --json "
                                "--precision " +
                                precision)
                            .out)
        .at("val_loss");
  };
  const double expected = lossIn("bf16");
  EXPECT_LT(expected, 2.5);
  EXPECT_NEAR(lossIn("fp8"), expected, 0.03);
}

#ifdef INGOT_TEST_RANKS
TEST_F(Fp8Tools, KeepsItsBitsUnderZero) {
  const std::vector<Numbers> alone = train("");
  for (const char* flags : {"--zero 1", "--zero 3 --recompute full"})
    EXPECT_EQ(train(flags, 2), alone) << flags;
}

TEST_F(LongFp8Tools, TensorParallelismKeepsTheScalesOfWholeTensors) {
  // The scales of parts would move the first loss by far more.
  const std::vector<Numbers> alone = train("");
  for (const char* flags : {"--tensor-parallel 2", "--tensor-parallel 2 --sequence-parallel"}) {
    const std::vector<Numbers> shared = train(flags, 2);
    expectNear(shared, alone);
    EXPECT_NEAR(shared.at(0).at("loss"), alone.at(0).at("loss"), 1e-5);
  }
}
#endif

#ifdef INGOT_SIMULATED_GPU
TEST_F(LongFp8Tools, OnTheSimulatedGpuItFollowsTheCpuUnderAnyPlan) {
  const Knob libraries("LD_LIBRARY_PATH", INGOT_SIMULATED_GPU);
  const Knob capability("INGOT_SIM_COMPUTE_CAPABILITY", "90");
  const std::vector<Numbers> plain = train("--device cuda");
  expectNear(plain, train(""));
  for (const std::string flags : {"--offload all --recompute full", "--fusion off"})
    EXPECT_EQ(train("--device cuda " + flags), plain) << flags;
  expectNear(train("--device cuda --model moe-tiny"), train("--model moe-tiny"));

  const Knob algorithms("INGOT_SIM_ALGORITHMS", "none");
  EXPECT_THAT(succeed(kTrain + " --device cuda --steps 3 --log fallback").err, HasSubstr("e4m3"));
  expectNear(readResults("fallback"), plain);
}
#endif

} // namespace
} // namespace ingot::test
