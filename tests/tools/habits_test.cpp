// What a run says of itself: its summary, its first evaluation, its accuracy, and comparisons.

#include "tests/support/expectations.h"
#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Habits = ToolTest;

const std::string kTrain = "train --data text.txt" + kTinyModel;

TEST_F(Habits, TheSummaryGivesTheBatchTheParametersTheTokensAndATime) {
  const std::string train = kTrain + " --accumulate 3 --out run --resume";
  const std::string whole = std::to_string(
      static_cast<int64_t>(parseNumbers(succeed("plan --json" + kTinyModel).out).at("parameters")));
  EXPECT_TRUE(mentions(succeed(train + " --steps 5").err,
                       {whole + " parameters, " + whole + " of them trainable (100%)", "of memory",
                        "global batch size 12, of 8 tokens each", "batch 4 x accumulation 3",
                        "5 steps will see up to 480 tokens", "estimated time"}));
  EXPECT_THAT(succeed(train + " --steps 7").err,
              HasSubstr("2 more steps will see up to 192 tokens"));

  // Adapters of rank 1 on 16 -> 48, 16 -> 16, 16 -> 64 and 64 -> 16.
  succeed("compile --lora 1 -o lora.ingot" + kTinyModel);
  EXPECT_TRUE(mentions(succeed("ingot-run lora.ingot --data text.txt --steps 1").err,
                       {", 256 of them trainable", "global batch size 4,"}));
}

TEST_F(Habits, TheEvaluationBeforeTheFirstStepChangesNothingAndComesOnce) {
  const std::string train = kTrain + " --set dropout=0.5 --schedule constant --val-data text.txt";
  const std::string run = train + " --out run --resume --log log";
  EXPECT_THAT(succeed(run + " --steps 2").err, HasSubstr("step 0/2  validation loss"));
  EXPECT_THAT(succeed(run + " --steps 3").err, Not(HasSubstr("step 0/")));
  const std::vector<Numbers> log = readWholeLog("log");
  EXPECT_EQ(std::ranges::count_if(log, [](const Numbers& line) { return line.at("step") == 0; }),
            1);
  const Numbers untrained = parseNumbers(succeed("eval --json --data text.txt" + kTinyModel).out);
  EXPECT_EQ(log.front().at("val_loss"), untrained.at("loss"));
  EXPECT_EQ(log.front().at("val_accuracy"), untrained.at("accuracy"));

  succeed(kTrain + " --set dropout=0.5 --schedule constant --val-fraction 0 --steps 3 --out plain");
  EXPECT_TRUE(readTensors("plain") == readTensors("run"));
}

TEST_F(Habits, UntrainedWeightsAreNeverTheBest) {
  folder.write("other.txt", std::string(200, 'z'));
  const Outcome outcome = succeed(
      kTrain + " --val-data other.txt --lr 0.03 --steps 20 --eval-every 10 --out run --log log");
  const std::vector<Numbers> log = readWholeLog("log");
  ASSERT_LT(log.front().at("val_loss"), log.at(11).at("val_loss"));
  EXPECT_THAT(outcome.err, HasSubstr("the best checkpoint is 'run/step-00000010'"));
}

TEST_F(Habits, ALogWithoutAStepIsFreeToTake) {
  folder.write("log", "{\"step\":0,\"val_loss\":9.0,\"val_tokens\":8}\n");
  succeed(kTrain + " --steps 1 --val-fraction 0 --log log");
  EXPECT_EQ(readWholeLog("log").size(), 1);
  expectRefused(kTrain + " --steps 1 --log log", "another run");
}

TEST_F(Habits, AccuracyReachesOneOnATextThatRepeats) {
  const Outcome outcome = succeed(kTrain + " --steps 100 --lr 0.02 --json --log log --report page");
  EXPECT_EQ(parseNumbers(outcome.out).at("val_accuracy"), 1);
  EXPECT_THAT(outcome.err, HasSubstr("token accuracy 100.00%"));
  EXPECT_LT(readWholeLog("log").front().at("val_accuracy"), 0.5);
  EXPECT_TRUE(mentions(folder.read("page"), {"Token accuracy", "<td>--lr</td><td>0.02</td>"}));
}

TEST_F(Habits, AReportComparesRunsAndMarksTheSettingsThatDiffer) {
  succeed(kTrain + " --steps 3 --log a.jsonl");
  std::filesystem::copy(folder / "text.txt", folder / "<b>.txt");
  succeed("train --data '<b>.txt' --steps 3 --lr 0.5 --beta1 0.9 --log '<i>.jsonl'" + kTinyModel);
  std::filesystem::copy(folder / "a.jsonl", folder / "bare.jsonl");
  succeed("report a.jsonl '<i>.jsonl' bare.jsonl -o all.html");
  const std::string page = folder.read("all.html");
  EXPECT_TRUE(
      mentions(page, {"<tr class=marked><td>--lr</td><td>0.001</td><td>0.5</td>",
                      "<tr class=marked><td>--data</td><td>text.txt</td><td>&#60;b&#62;.txt</td>",
                      "<tr><td>--beta1</td><td>0.9</td><td>0.9</td>", "<tr><td>model.width</td>",
                      "'key s1'>&#60;i&#62;.jsonl<", "<g class='s2'>",
                      "Token accuracy in validation", "The settings of bare.jsonl are not known"}));
  EXPECT_THAT(page, Not(testing::AnyOf(HasSubstr("<b>"), HasSubstr("<i>"))));

  expectRefused("report a.jsonl text.txt -o all.html", "'text.txt' is not a training log");
  expectRefused("report a.jsonl bare.jsonl -o bare.jsonl", "bare.jsonl");
  expectRefused("report a.jsonl bare.jsonl --program x -o all.html", "one run");
  folder.write("bare.jsonl.settings.json", R"({"settings": [1]})");
  expectRefused("report a.jsonl bare.jsonl -o all.html", "bare.jsonl.settings.json");
}

} // namespace
} // namespace ingot::test
