// cuBLASLt's algorithms on several ranks, each with a simulated GPU of its own.

#include "tests/ranks/launch.h"
#include "tests/runtime/cuda/launches.h"
#include "tests/runtime/refusal.h"

#include <ingot/ingot.h>
#include <ingot/warnings.h>

#include <cmath>

namespace ingot::test {
namespace {

constexpr const char* kAlgorithms = "INGOT_SIM_ALGORITHMS";

/// Three layers, whose gradients are summed over the ranks while the next ones are computed.
Program layersOn(int ranks) {
  Graph graph;
  Tensor x = graph.input("x", f32, {8, 16});
  for (const char* name : {"first", "second", "third"})
    x = tanh(matmul(x, graph.root().parameter(name, {16, 16}, init::normal(0.3))));
  graph.minimize(sum(x), SGD{.rate = 0.1});
  return compile(graph, {.device = DeviceKind::cuda,
                         .arch = "sm_80",
                         .sharding = {.ranks = ranks, .bucketBytes = 0}});
}

/// After a step of two micro-batches in all.
std::vector<float> weightsOf(const Program& program) {
  std::vector<float> x(128);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::sin(static_cast<float>(i));
  Trainer trainer(program);
  trainer.accumulate(std::vector<Batch>(2 / program.dataRanks(), {{"x", x}}));
  return trainer.get("first");
}

TEST(AdmissionOnRanks, AllFollowRankZero) {
  if (ranOnRanks({2}))
    return;
  const Program alone = layersOn(1);
  const Program shared = layersOn(2);
  const Knob off("INGOT_CACHE_MIB", "0");
  const std::vector<float> expected = weightsOf(alone);
  {
    // By itself rank 1 would take an algorithm with other bits.
    const Knob algorithms(kAlgorithms, thisRank() == 1 ? "slow" : "");
    EXPECT_EQ(weightsOf(alone) == expected, thisRank() == 0);
    EXPECT_EQ(weightsOf(shared), expected);
  }
  {
    const Knob algorithms(kAlgorithms, thisRank() == 1 ? "only-broken" : "");
    EXPECT_THAT(errorOf<Error>([&] { weightsOf(shared); }),
                testing::HasSubstr("which rank 1 cannot"));
  }
  const Knob version("INGOT_SIM_CUBLASLT_VERSION", std::to_string(130100 + thisRank()));
  int warnings = 0;
  setWarningHandler([&](std::string_view) { ++warnings; });
  EXPECT_EQ(weightsOf(shared), expected);
  setWarningHandler({});
  EXPECT_EQ(warnings, thisRank());
}

TEST(AdmissionOnRanks, CollectivesGetPriorityAndSmsButChangeNoBit) {
  if (ranOnRanks({2}))
    return;
  const Program alone = layersOn(1);
  const Program shared = layersOn(2);
  const Knob off("INGOT_CACHE_MIB", "0");
  const auto launchesOfStep = [&](const Program& program) {
    auto counts = launchesOf([&] { weightsOf(program); });
    counts["cublasLtMatmul-on-fewer-SMs"] -=
        launchesOf([&] { const Trainer trainer(program); })["cublasLtMatmul-on-fewer-SMs"];
    return counts;
  };
  for (const char* name : {"cublasLtMatmul-on-fewer-SMs", "urgent-graph-nodes"}) {
    EXPECT_GT(launchesOfStep(shared)[name], 0) << name;
    EXPECT_EQ(launchesOfStep(alone)[name], 0) << name;
  }
  const Knob algorithms(kAlgorithms, "counts-sms");
  EXPECT_EQ(launchesOfStep(shared)["cublasLtMatmul-on-fewer-SMs"], 0);
  EXPECT_EQ(weightsOf(shared), weightsOf(alone));
}

} // namespace
} // namespace ingot::test
