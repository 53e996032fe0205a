// Offload on several ranks, each with a simulated GPU of its own.

#include "runtime/ranks/world.h"
#include "tests/offload/models.h"
#include "tests/ranks/launch.h"
#include "tests/runtime/cuda/launches.h"
#include "tests/support/scratch_folder.h"

#include <limits>

namespace ingot::test {
namespace {

/// Rank 0 compiles, and the others then find the program in the cache.
Program compileOnce(const TokenModel& model, const CompileOptions& options) {
  together([&] {
    if (thisRank() == 0)
      compile(model.graph, onGpu(options));
  });
  return compile(model.graph, onGpu(options));
}

/// Compares with one rank that neither offloads nor recomputes.
void expectTheBitsOfOneRank(const TokenModel& model, DType precision, int zero,
                            const std::vector<Offload>& kinds) {
  const Values expected = traceOf(model, compileOnce(model, {.precision = precision}));
  for (size_t i = 0; i < kinds.size(); ++i) {
    const Program program =
        compileOnce(model, {.precision = precision,
                            .sharding = {.ranks = rankCount(), .zero = zero},
                            .recompute = i % 2 == 0 ? Recompute::none : Recompute::full,
                            .offload = kinds[i]});
    EXPECT_GT(program.plan().hostBytes, 0);
    EXPECT_TRUE(sameBits(traceOf(model, program), expected)) << "ZeRO " << zero << ", " << i;
  }
}

TEST(OffloadingOnRanks, AnInfinityOnOneRankMakesAllSkip) {
  if (ranOnRanks({2}))
    return;
  Trainer trainer = scaledLinear({.sharding = {.ranks = 2, .zero = 3}, .offload = kEverything});
  expectScaleToDouble(trainer);
  const Values weights = allWeights(trainer);
  const Values x(4, thisRank() == 0 ? std::numeric_limits<float>::infinity() : 1);
  EXPECT_TRUE(trainer.step({{"x", x}}).skipped);
  EXPECT_EQ(trainer.hyperparameter("loss_scale"), 16);
  EXPECT_TRUE(sameBits(allWeights(trainer), weights));
}

TEST(OffloadingOnRanks, TheUpdateLeavesTheDriversThreadToNccl) {
  if (ranOnRanks({2}))
    return;
  const auto waitsOn = [](int ranks) {
    return launchesOf([&] {
      Trainer trainer = scaledLinear(
          {.sharding = {.ranks = ranks, .zero = ranks == 2 ? 3 : 0}, .offload = kEverything});
      expectScaleToDouble(trainer);
    })["cuStreamWaitValue32"];
  };
  EXPECT_GT(waitsOn(2), 0);
  EXPECT_EQ(waitsOn(1), 0);
}

TEST(LongOffloadingOnRanks, ChangesNoBitAtAnyZeroStage) {
  if (ranOnRanks({2, 4}))
    return;
  for (const DType precision : {f32, f16})
    for (int zero = 0; zero <= 3; ++zero)
      expectTheBitsOfOneRank(deepMlp(), precision, zero,
                             {kEverything, {.optimizer = true, .gradients = true}});
}

TEST(LongOffloadingOnRanks, NoKindChangesABitOfAGpt) {
  if (ranOnRanks({2}))
    return;
  expectTheBitsOfOneRank(smallGpt(), f16, 1, {{.optimizer = true}, {.parameters = true}});
  expectTheBitsOfOneRank(smallGpt(), f16, 3, {{.gradients = true}, kEverything});
}

TEST(LongOffloadingOnRanks, ShardsOnTheHostResumeOnOneRankWithoutOffload) {
  if (ranOnRanks({4}))
    return;
  const TokenModel model = deepMlp();
  Trainer saver = startTraining(compileOnce(
      model, {.precision = f16, .sharding = {.ranks = 4, .zero = 3}, .offload = kEverything}));
  traceOf(model, saver, 1);
  const ScratchFolder folder;
  const std::filesystem::path saved = World::job().broadcastText(folder.path() / "saved", 0);
  saver.save(saved);
  Trainer loader(compileOnce(model, {.precision = f16}));
  loader.load(saved);
  EXPECT_TRUE(sameBits(traceOf(model, loader), traceOf(model, saver)));
}

} // namespace
} // namespace ingot::test
