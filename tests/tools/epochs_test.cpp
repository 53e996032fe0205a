// `--epochs`

#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

class Epochs : public ToolTest {
protected:
  double tokensIn(std::string_view log) const {
    double tokens = 0;
    for (Numbers line : readLog(log))
      tokens += line.contains("loss") ? line["tokens"] : 0;
    return tokens;
  }

  /// "text.txt" has 249 windows.
  const std::string train = "train --json --data text.txt --val-fraction 0" + kTinyModel;
};

TEST_F(Epochs, SeeEveryWindowSoManyTimes) {
  // The last step has one window, and 30 micro-batches that are all padding.
  const Outcome once = succeed(train + " --epochs 1 --accumulate 31 --log once.jsonl");
  EXPECT_EQ(parseNumbers(once.out).at("steps"), 3);
  EXPECT_EQ(tokensIn("once.jsonl"), 249 * 8);
  EXPECT_GT(readLog("once.jsonl").back().at("loss"), 4);
  EXPECT_EQ(readLog("once.jsonl").back().at("skipped"), 0);
  succeed(train + " --epochs 2.4 --log more.jsonl");
  EXPECT_EQ(tokensIn("more.jsonl"), 598 * 8);
}

TEST_F(Epochs, AResumedRunKeepsThemUnlessItIsGivenALength) {
  const std::string resume = train + " --out run --resume";
  const auto steps = [&](const std::string& flags) {
    return parseNumbers(succeed(resume + flags).out).at("steps");
  };
  EXPECT_EQ(steps(" --epochs 0.16"), 10);
  EXPECT_EQ(steps(""), 10);
  EXPECT_EQ(steps(" --epochs 0.32 --accumulate 2"), 15);
  EXPECT_EQ(steps(" --steps 17"), 17);
  EXPECT_EQ(steps(""), 17);
}

TEST_F(Epochs, ExcludeStepsAndRandomData) {
  expectRefused(train + " --epochs 1 --steps 2", "give one of them");
  expectRefused(train + " --epochs 0", "above 0");
  expectRefused("train --data random --epochs 1", "needs data that ends");
  folder.write("run.toml", "epochs = 3\n");
  EXPECT_EQ(parseNumbers(succeed(train + " --config run.toml --steps 2").out).at("steps"), 2);
}

} // namespace
} // namespace ingot::test
