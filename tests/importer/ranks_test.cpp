#include "tests/importer/modules.h"
#include "tests/ranks/launch.h"

namespace ingot::test {
namespace {

void expectTheBitsOfOneRank(const std::string& name, int zero) {
  const AdamW optimizer = {.rate = 0.01, .clip = 1};
  Trainer alone = trainerOf(name, {.optimizer = optimizer});
  Trainer shared = trainerOf(
      name, {.optimizer = optimizer, .compile = {.sharding = {.ranks = 2, .zero = zero}}});
  EXPECT_TRUE(sameBits(traceOf(shared, moduleOf(name), 3), traceOf(alone, moduleOf(name), 3)))
      << name << ' ' << zero;
  const ModuleTensor last = stateDictOf(shared).back();
  const auto* elements = static_cast<const float*>(last.elements.get());
  EXPECT_TRUE(sameBits({elements, elements + elementCount(last.shape)}, alone.get(last.path)));
}

TEST(ImportedRanks, HaveTheBitsOfOneUnderZero3) {
  if (!ranOnRanks({2}))
    expectTheBitsOfOneRank("lm_dropout", 3);
}

TEST(LongImportedRanks, MatchOneWithinRoundingUnderContextParallelism) {
  if (ranOnRanks({2}))
    return;
  const SGD optimizer = {.rate = 0.1, .clip = 1};
  for (const std::string name : {"lm_dropout", "lm_decomposed"}) {
    Trainer alone = trainerOf(name, {.optimizer = optimizer});
    const Sharding sharding = {.ranks = 2, .zero = 3, .contextParallel = 2};
    Trainer shared = trainerOf(name, {.optimizer = optimizer, .compile = {.sharding = sharding}});
    EXPECT_TRUE(near(traceOf(shared, "lm", 3), traceOf(alone, "lm", 3),
                     tolerance(f32, {.roundings = 48, .terms = 16})))
        << name;
  }
}

TEST(LongImportedRanks, HaveTheBitsOfOneAtEveryStage) {
  if (ranOnRanks({2}))
    return;
  for (const int zero : {0, 1, 2, 3}) {
    for (const std::string name : {"lm_dropout", "cnn"})
      expectTheBitsOfOneRank(name, zero);
  }
}

} // namespace
} // namespace ingot::test
