// Frozen weights and 16-bit copies, under every layout.
#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"
#include "tests/support/nf4_model.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/weight_models.h"

#include <ingot/checkpoint.h>

namespace ingot::test {
namespace {

/// Against one rank that holds nothing in 16 bits, from the first values and from given ones.
void expectTheBitsOfOneRank(bool withAdapters, int zero) {
  const Graph graph = tiedModel(withAdapters);
  Trainer alone(compileOnce(
      graph, {.precision = bf16, .recompute = Recompute::selective, .frozen = Frozen::f32}));
  Trainer shared(compileOnce(graph, {.precision = bf16, .sharding = {.ranks = 2, .zero = zero}}));
  const ParameterLayout layout = layoutOf(shared.program(), "mlp/up/weight");
  EXPECT_EQ(layout.held, withAdapters ? bf16 : f32);
  // A CPU reads a weight twice for less than a kernel of its own would take to round it.
  EXPECT_EQ(layout.copied, !withAdapters && zero < (isOnGpu() ? 3 : 1));

  EXPECT_TRUE(sameBits(traceOfTwoSteps(shared), traceOfTwoSteps(alone))) << zero;
  setAllWeights(shared, 1);
  setAllWeights(alone, 1);
  EXPECT_TRUE(sameBits(traceOfTwoSteps(shared), traceOfTwoSteps(alone))) << zero;
}

TEST(ShardedWeights, FrozenOnesKeepTheirBitsUnderZero3) {
  if (!ranOnRanks({2}))
    expectTheBitsOfOneRank(true, 3);
}

TEST(LongShardedWeights, ThoseInNf4HaveTheBitsOfTheirValuesUnderEveryLayout) {
  if (ranOnRanks({2}))
    return;
  for (const Sharding& sharding : {Sharding{.ranks = 2, .zero = 3},
                                   {.ranks = 2, .tensorParallel = 2},
                                   {.ranks = 2, .expertParallel = 2}}) {
    const Graph graph = adaptedLlama(128, sharding.expertParallel > 1 ? 2 : 0, true);
    Trainer packed(compileOnce(graph, {.sharding = sharding, .frozen = Frozen::nf4}));
    Trainer wide(compileOnce(graph, {.sharding = sharding}));
    Trainer alone(compileOnce(graph, {.frozen = Frozen::nf4}));
    EXPECT_TRUE(sameBits(allWeights(packed), allWeights(alone)));
    setAllWeights(packed, 1);
    setAllWeights(alone, 1);
    EXPECT_TRUE(sameBits(allWeights(packed), allWeights(alone)));
    wide.copyParameters(alone);
    const Values trace = traceOfAdapters(packed);
    EXPECT_TRUE(sameBits(trace, traceOfAdapters(wide)));
    // The second step's loss shows the adapters' gradients too.
    EXPECT_NEAR(trace[1] / traceOfAdapters(alone)[1], 1, 1e-3);
  }
}

TEST(LongShardedWeights, CopiesFollowTheUpdateAtEveryStage) {
  if (ranOnRanks({2}))
    return;
  for (const int zero : {0, 1, 3})
    expectTheBitsOfOneRank(false, zero);
}

TEST(LongShardedWeights, SplitOnesAgreeWithFp32MastersAndSaveWhole) {
  constexpr const char* kVariable = "INGOT_TEST_FOLDER";
  std::optional<ScratchFolder> folder;
  if (!isLaunched())
    setenv(kVariable, folder.emplace().path().c_str(), 1);
  if (ranOnRanks({4}))
    return;
  const std::filesystem::path saved = std::filesystem::path(std::getenv(kVariable)) / "saved";
  for (const bool withAdapters : {true, false}) {
    const Graph graph = tiedModel(withAdapters);
    const Sharding sharding = {.ranks = 4, .zero = withAdapters ? 3 : 0, .tensorParallel = 2};
    Trainer held(compileOnce(graph, {.precision = bf16, .sharding = sharding}));
    Trainer masters(compileOnce(graph, {.precision = bf16,
                                        .sharding = sharding,
                                        .recompute = Recompute::selective,
                                        .frozen = Frozen::f32}));
    const ParameterLayout layout = layoutOf(held.program(), "mlp/down/weight");
    EXPECT_TRUE(layout.split && (withAdapters ? layout.held == bf16 : layout.copied));
    Trainer alone(compileOnce(graph));
    for (const std::string stage : {"initialised", "set"}) {
      EXPECT_TRUE(sameBits(traceOfTwoSteps(held), traceOfTwoSteps(masters))) << stage;
      held.save(saved);
      alone.load(saved);
      EXPECT_TRUE(sameBits(allWeights(alone), allWeights(masters))) << stage;
      setAllWeights(held, 1);
      setAllWeights(masters, 1);
    }
  }
}

} // namespace
} // namespace ingot::test
