// Sharding as a whole, through the tools: all flags mixed, and memory at full size.

#include "tests/ranks/launch.h"
#include "tests/support/tolerance.h"
#include "tests/tools/tool.h"

#include <fmt/format.h>

#include <random>

namespace ingot::test {
namespace {

constexpr int kHeads = 4;
constexpr int kExperts = 4;
constexpr int kMicroBatches = 12;
constexpr int kSteps = 3;
/// From this seed on, each rank of a mix becomes a context group of two.
constexpr uint32_t kFirstContextSeed = 200;

/// A random choice of every flag that bears on a plan.
struct Mix {
  explicit Mix(uint32_t seed, bool mayUseGpu)
      : random(seed), context(seed >= kFirstContextSeed ? 2 : 1) {
    const auto preset = pick<std::string>({"gpt-tiny", "llama-tiny", "moe-tiny"});
    hasExperts = preset == "moe-tiny";
    precision = pick({f32, f32, bf16, f16});
    model = fmt::format(" --model {} --set layers=1 --set heads={} --set width=16 --set vocab=37 "
                        "--seq 8 --batch 2 --precision {} --accumulate {} --threads 1",
                        preset, kHeads, toString(precision), kMicroBatches);
    model += preset == "gpt-tiny" ? " --set dropout=0.1" : " --set kv_heads=4 --set hidden=16";
    if (hasExperts)
      model += fmt::format(" --set experts={}", kExperts);
    if (pick({false, false, false, false, false, mayUseGpu}))
      model += " --device cuda --arch sm_80";

    ranks = pick({2, 3, 4, 4});
    tensor = pick({1, 1, 1, 2, 2, ranks});
    experts = hasExperts ? pick({1, 2, ranks / tensor}) : pick({1, 1, 1, 1, 1, 1, 1, 2});
    sequence = tensor > 1 ? pick({false, true}) : pick({0, 0, 0, 0, 0, 0, 0, 1}) == 1;
    native = pick({false, false, true});
    plan = fmt::format(" --ranks {} --tensor-parallel {} --expert-parallel {} --reduction {}{}",
                       ranks * context, tensor, experts, native ? "native" : "ordered",
                       sequence ? " --sequence-parallel" : "");
    plan += fmt::format(" --context-parallel {} --zero {}", context, pick({0, 1, 2, 3, 3}));
    plan += pick({"", " --recompute selective", " --recompute full"});
    plan += pick({"", " --bucket-size 0", " --bucket-size 1KiB"});
    plan += pick({"", "", " --offload", " --offload all"});
    plan += pick({"", "", "", " --fusion off"});
    plan += pick({"", "", " --memory-budget 1GiB"});
  }

  template <class Value> Value pick(std::initializer_list<Value> values) {
    return values.begin()[random() % values.size()];
  }

  bool divides() const {
    return ranks % tensor == 0 && kHeads % (tensor * context) == 0 && (!sequence || tensor > 1) &&
           experts > 0 && ranks / tensor % experts == 0 &&
           (hasExperts ? kExperts : 1) % experts == 0;
  }
  bool keepsBits() const { return tensor == 1 && context == 1 && experts == 1 && !native; }

  std::mt19937 random;
  int context;
  std::string model, plan;
  DType precision;
  int ranks, tensor, experts;
  bool hasExperts, sequence, native;
};

class ShardedTools : public ToolTest {
protected:
  static std::string withSimulatedGpu(const std::string& command) {
#ifdef INGOT_SIMULATED_GPU
    return "env LD_LIBRARY_PATH=" INGOT_SIMULATED_GPU " " + command;
#else
    return command;
#endif
  }

  std::string job(int ranks, const std::string& arguments) const {
    return fmt::format("exec '{}' {}", fmt::join(launcher(ranks, folder.path()), "' '"),
                       withSimulatedGpu(commandFor(arguments)));
  }

  void expectWorksOrIsRefused(const Mix& mix) {
    SCOPED_TRACE(mix.model + mix.plan);
    const Outcome compiled = run("compile -o shared.ingot" + mix.model + mix.plan);
    ASSERT_EQ(compiled.status, mix.divides() ? 0 : 2) << compiled.err;
    if (!mix.divides()) {
      EXPECT_THAT(compiled.err, testing::ContainsRegex("parallel|heads|expert"));
      return;
    }
    succeed("compile -o alone.ingot" + mix.model);
    // A low loss scale, so that no rounding decides whether a step is skipped.
    const std::string flags = fmt::format(" --data random --steps {} --log ", kSteps);
    for (const auto& [ranks, name] :
         {std::pair(1, "alone"), std::pair(mix.ranks * mix.context, "shared")}) {
      const Outcome outcome =
          shell(job(ranks, fmt::format("ingot-run {0}.ingot{1}{0}.log{2}", name, flags,
                                       mix.precision == f16 ? " --loss-scale 256" : "")));
      ASSERT_EQ(outcome.status, 0) << outcome.err;
    }
    const std::vector<Numbers> alone = readResults("alone.log");
    const std::vector<Numbers> shared = readResults("shared.log");
    ASSERT_EQ(alone.size(), kSteps);
    ASSERT_EQ(shared.size(), kSteps);
    const double bound =
        mix.keepsBits() ? 0 : tolerance(mix.precision, {.roundings = 16 * kSteps, .terms = 64});
    for (int step = 0; step < kSteps; ++step)
      for (const char* field : {"loss", "grad_norm"})
        EXPECT_NEAR(shared[step].at(field), alone[step].at(field), bound * alone[step].at(field))
            << field << " of step " << step + 1;
  }
};

class FlagMix : public ShardedTools, public testing::WithParamInterface<uint32_t> {};

TEST_P(FlagMix, WorksOrIsRefusedWithTheReason) {
#ifdef INGOT_SIMULATED_GPU
  expectWorksOrIsRefused(Mix(GetParam(), GetParam() >= 100));
#else
  expectWorksOrIsRefused(Mix(GetParam(), false));
#endif
}

INSTANTIATE_TEST_SUITE_P(Seeds, FlagMix, testing::Range(0U, 3U));
INSTANTIATE_TEST_SUITE_P(LongSeeds, FlagMix, testing::Range(100U, 130U));
INSTANTIATE_TEST_SUITE_P(LongContextSeeds, FlagMix,
                         testing::Range(kFirstContextSeed, kFirstContextSeed + 10));

using LongShardedTools = ShardedTools;

TEST_F(LongShardedTools, EachOfFourRanksHoldsAQuarterOfGpt2AndNoMoreThanItsPlan) {
  const std::string model = " --model gpt2 --seq 64 --batch 1 --threads 1";
  const Numbers alone = parseNumbers(succeed("plan --json" + model).out);
  const Numbers shared = parseNumbers(succeed("plan --json --ranks 4 --zero 3" + model).out);
  EXPECT_LE(shared.at("state_bytes"), 0.27 * alone.at("state_bytes"));

  succeed("compile -o step.ingot --ranks 4 --zero 3" + model);
  const double plan = shared.at("peak_bytes");
  // The second run loads what the first has saved. The peak is that of the largest rank.
  for (const std::string steps : {"1", "2"}) {
    Process process = startShell(
        job(4, "ingot-run step.ingot --data random --out run --resume --keep 1 --steps " + steps));
    ASSERT_EQ(process.wait(), 0) << folder.read(".started.err");
    fmt::print("planned {:.0f} bytes, resident {}\n", plan, process.peakResidentBytes());
#ifndef INGOT_SANITIZE // ASan takes memory of its own.
    EXPECT_NEAR(static_cast<double>(process.peakResidentBytes()), plan, (0.05 * plan) + 64_MiB);
#endif
  }
}

} // namespace
} // namespace ingot::test
