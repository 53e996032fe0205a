// What the first release stored goes on with that release's losses. fixtures/released/README.md
// says how it was made; it is never made again.

#include "tests/support/tolerance.h"
#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

class Released : public ToolTest {
protected:
  Released() {
    std::filesystem::copy("fixtures/released", folder.path(),
                          std::filesystem::copy_options::recursive);
  }

  /// The log has the release's lines from `first` on.
  void expectLosses(const std::string& log, size_t first, double bound) const {
    const std::vector<Numbers> all = readResults("losses.jsonl");
    const std::vector<Numbers> own = readResults(log);
    ASSERT_EQ(own.size(), all.size() - first);
    for (size_t i = 0; i < own.size(); ++i) {
      for (const auto& [key, value] : all[first + i])
        EXPECT_NEAR(own[i].at(key), value, bound * value) << key << " in line " << i;
    }
  }

  const std::string flags = " --data tokens.bin --steps 6 --accumulate 2";
};

#if defined(__x86_64__)
TEST_F(Released, ItsProgramHasItsBits) {
  succeed("ingot-run step.ingot --log fresh.jsonl" + flags);
  expectLosses("fresh.jsonl", 0, 0);
  succeed("ingot-run step.ingot --log resumed.jsonl --out run --resume" + flags);
  expectLosses("resumed.jsonl", 3, 0);
}
#endif

TEST_F(Released, ItsCheckpointAndTokensTrainOnInANewProgram) {
  succeed("train --set layers=1 --set heads=1 --set width=4 --seq 4 --batch 2 "
          "--log resumed.jsonl --out run --resume" +
          flags);
  expectLosses("resumed.jsonl", 3, tolerance(f32, {.roundings = 16, .terms = 256}));
}

} // namespace
} // namespace ingot::test
