// An imported module has the same bits under any plan, with dropout on.

#include "tests/importer/modules.h"
#include "tests/support/scratch_folder.h"

#include <ingot/checkpoint.h>

namespace ingot::test {
namespace {

Trainer under(const std::string& name, const CompileOptions& options = {}) {
  return trainerOf(name, {.optimizer = AdamW{.rate = 0.01, .clip = 1}, .compile = options});
}

TEST(ImportedBits, StayUnderABudget) {
  Trainer free = under("lm_dropout", {.threads = 1});
  const auto peakOf = [](const Trainer& trainer) {
    return trainer.program().plan({.threads = 1}).peakBytes;
  };
  const uint64_t budget = peakOf(free) - 1_KiB;
  Trainer tight(programOf("lm_dropout", {.optimizer = AdamW{.rate = 0.01, .clip = 1},
                                         .compile = {.memoryBudget = budget, .threads = 1}}),
                {.threads = 1});
  tight.loadWeights(archiveNamed("lm_dropout"));
  EXPECT_LE(peakOf(tight), budget);
  EXPECT_TRUE(sameBits(traceOf(tight, "lm", 3), traceOf(free, "lm", 3)));
}

TEST(ImportedBits, StayAcrossAResume) {
  for (const std::string name : {"lm_dropout", "cnn"}) {
    const ScratchFolder folder;
    Trainer whole = under(name);
    traceOf(whole, moduleOf(name), 2);
    whole.save(folder.path() / "saved");
    Trainer resumed(whole.program(), {.seed = 7});
    resumed.load(folder.path() / "saved");
    EXPECT_TRUE(sameBits(traceOf(resumed, moduleOf(name), 2), traceOf(whole, moduleOf(name), 2)))
        << name;
  }
}

TEST(LongImportedBits, StayWithoutFusionAndUnderRecomputation) {
  for (const std::string name : {"lm_dropout", "cnn", "views"}) {
    for (const DType precision : {f32, bf16}) {
      Trainer plain = under(name, {.precision = precision});
      Trainer other =
          under(name, {.precision = precision, .fusion = false, .recompute = Recompute::full});
      EXPECT_TRUE(sameBits(traceOf(other, moduleOf(name), 3), traceOf(plain, moduleOf(name), 3)))
          << name << ' ' << toString(precision);
    }
  }
}

} // namespace
} // namespace ingot::test
