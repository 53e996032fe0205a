#include "tests/tools/tool.h"

#include <cmath>

namespace ingot::test {
namespace {

using EvalCommand = ToolTest;

TEST_F(EvalCommand, CountsEveryWholeWindowOnceWhateverTheBatchSize) {
  const std::string eval = "eval --json --data text.txt" + kTinyModel;
  const Outcome outcome = succeed(eval + " --batch 1");
  EXPECT_THAT(outcome.err, testing::HasSubstr("initial weights of seed 0"));
  Numbers single = parseNumbers(outcome.out);
  Numbers padded = parseNumbers(succeed(eval + " --batch 100").out);
  // The 250th window has no token left for its last label.
  EXPECT_EQ(single["tokens"], 249 * 8);
  EXPECT_EQ(padded["tokens"], 249 * 8);
  EXPECT_NEAR(single["loss"], std::log(256), 0.2);
  EXPECT_NEAR(padded["loss"], single["loss"], 1e-5);
}

TEST_F(EvalCommand, AgreesWithTheValidationOfARunThatLearnsNothing) {
  const std::string flags = " --json --data text.txt --seed 5 --set dropout=0.5" + kTinyModel;
  Numbers trained = parseNumbers(succeed("train --steps 1 --lr 0 --val-data text.txt" + flags).out);
  EXPECT_EQ(parseNumbers(succeed("eval" + flags).out).at("loss"), trained.at("val_loss"));
  EXPECT_NE(parseNumbers(succeed("eval" + flags + " --seed 6").out).at("loss"),
            trained.at("val_loss"));
}

TEST_F(EvalCommand, TakesABatchNormWithOneValueAChannel) {
  const std::string flags = " --model resnet-tiny --set image=4 --batch 1 --data random";
  EXPECT_THAT(run("train" + flags).err, testing::HasSubstr("one value a channel"));
  const Numbers result = parseNumbers(succeed("eval --json --eval-batches 3" + flags).out);
  EXPECT_EQ(result.at("tokens"), 3);
  EXPECT_TRUE(std::isfinite(result.at("loss")));
}

} // namespace
} // namespace ingot::test
