// The flags that choose the optimizer, the schedule and the averaging of weights.

#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

const std::string kTrain = "train --data text.txt" + kTinyModel;

class OptimizerFlags : public ToolTest {
protected:
  std::vector<double> ratesIn(std::string_view log) const {
    std::vector<double> rates;
    for (const Numbers& line : readLog(log))
      if (line.contains("lr"))
        rates.push_back(line.at("lr"));
    return rates;
  }
  double lossOf(const std::string& flags) const {
    return parseNumbers(succeed("eval --json --data text.txt " + flags).out).at("loss");
  }
};

TEST_F(OptimizerFlags, AProgramCarriesItsOptimizerAndScheduleToTheRunner) {
  folder.write("run.toml", "optimizer = 'muon'\nschedule = 'wsd'\ndecay-fraction = 0.5\n");
  const std::string flags = " --steps 4 --lr 0.02 --min-lr 0";
  succeed(kTrain + flags + " --config run.toml --out direct --log direct.jsonl");
  EXPECT_THAT(ratesIn("direct.jsonl"), Pointwise(DoubleNear(1e-8), {0.02, 0.02, 0.02, 0.01}));
  EXPECT_TRUE(readTensors("direct").contains("$train/optimizer/block/0/attn/qkv/weight/$momentum"));

  succeed("compile --config run.toml -o step.ingot" + kTinyModel);
  const std::string run = "ingot-run step.ingot --data text.txt" + flags;
  succeed(run + " --out ahead");
  EXPECT_EQ(readTensors("ahead"), readTensors("direct"));
  succeed(run + " --optimizer muon --schedule linear --log linear.jsonl");
  EXPECT_THAT(ratesIn("linear.jsonl"), Pointwise(DoubleNear(1e-8), {0.02, 0.015, 0.01, 0.005}));
  expectRefused(run + " --optimizer sgd", "--optimizer is not as the program was compiled");
  expectRefused(run + " --averaged", "compile it with --average");
}

TEST_F(OptimizerFlags, AResumeKeepsTheOptimizerAndTheSchedule) {
  const std::string flags = " --optimizer sgd --momentum 0.8 --schedule constant --average equal";
  succeed(kTrain + flags + " --steps 5 --out whole");
  succeed(kTrain + flags + " --steps 2 --out parts");
  succeed("train --data text.txt --steps 5 --out parts --resume --log parts.jsonl");
  EXPECT_EQ(readTensors("parts"), readTensors("whole"));
  EXPECT_THAT(ratesIn("parts.jsonl"), Pointwise(DoubleNear(1e-8), {0.1, 0.1, 0.1}));
  EXPECT_TRUE(readTensors("whole").contains("$train/optimizer/block/0/attn/qkv/weight/$velocity"));
}

TEST_F(OptimizerFlags, AveragedWeightsAreValidatedEvaluatedSampledAndExported) {
  succeed(kTrain + " --steps 6 --lr 0.05 --average ema --average-decay 0.8 --averaged --out run "
                   "--val-data text.txt --log run.jsonl --sample 2");
  const double loss = lossOf("--weights run --averaged");
  EXPECT_NE(loss, lossOf("--weights run"));
  EXPECT_EQ(readLog("run.jsonl").back().at("val_loss"), loss);
  succeed("generate --weights run --averaged --tokens 2");
  succeed("export --weights run --averaged -o model");
  EXPECT_NEAR(lossOf("--model model --seq 8 --batch 4"), loss, 1e-5);
  expectRefused("export --weights model --averaged -o again", "holds no averaged weights");
}

TEST_F(OptimizerFlags, RefusesFlagsThatWouldHaveNoEffect) {
  expectRefused(kTrain + " --optimizer lion", "adamw");
  expectRefused(kTrain + " --momentum 0.9", "--momentum needs --optimizer sgd or muon");
  expectRefused(kTrain + " --optimizer sgd --beta1 0.8", "--beta1 does not apply");
  expectRefused(kTrain + " --optimizer sgd --lazy-tables", "--lazy-tables needs");
  expectRefused(kTrain + " --schedule constant --min-lr 0", "--min-lr does not apply");
  expectRefused(kTrain + " --average-decay 0.9", "--average-decay does not apply");
}

} // namespace
} // namespace ingot::test
