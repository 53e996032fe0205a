#include "tests/tools/tool.h"

#include <cmath>
#include <sstream>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;
using testing::UnorderedElementsAre;

class TrainCommand : public ToolTest {
protected:
  /// The log of a run of the tiny model, without its timings.
  std::vector<Numbers> train(const std::string& flags) const {
    std::filesystem::remove(folder / "log");
    succeed("train --data text.txt --log log" + kTinyModel + " " + flags);
    return readResults("log");
  }

  static std::vector<double> column(const std::vector<Numbers>& lines, const std::string& key) {
    std::vector<double> values;
    for (const Numbers& line : lines) {
      if (line.contains(key))
        values.push_back(line.at(key));
    }
    return values;
  }
};

TEST_F(TrainCommand, LogsStepsAndEvaluations) {
  const Outcome outcome =
      succeed("train --data text.txt --log log --steps 4 --accumulate 3 --lr 0.5 --min-lr 0.25 "
              "--warmup 2 --eval-every 2 --eval-batches 1" +
              kTinyModel);
  const std::vector<Numbers> log = readLog("log");
  ASSERT_THAT(column(log, "step"), ElementsAre(1, 2, 2, 3, 4, 4));
  EXPECT_THAT(log[0], UnorderedElementsAre(Key("step"), Key("loss"), Key("grad_norm"), Key("lr"),
                                           Key("loss_scale"), Key("skipped"), Key("tokens"),
                                           Key("step_ms")));
  EXPECT_THAT(log[2], UnorderedElementsAre(Key("step"), Key("val_loss"), Key("val_tokens"),
                                           Key("val_accuracy")));
  EXPECT_NEAR(log[0].at("loss"), std::log(256), 0.2);
  EXPECT_THAT(column(log, "lr"), ElementsAre(0.25, 0.5, 0.5, 0.375));
  EXPECT_THAT(column(log, "tokens"), testing::Each(3 * 4 * 8));
  EXPECT_THAT(column(log, "loss_scale"), testing::Each(1));
  EXPECT_THAT(column(log, "val_tokens"), ElementsAre(4 * 8, 24 * 8));

  EXPECT_THAT(outcome.out, testing::MatchesRegex("validation loss [0-9.]+ on 192 tokens\n"));
  EXPECT_THAT(outcome.err, HasSubstr("\nstep 4/4  loss "));
  EXPECT_THAT(outcome.err, Not(HasSubstr("\r")));
}

TEST_F(TrainCommand, LearnsAndContinuesAPrompt) {
  const Outcome outcome = succeed("train --data text.txt --steps 300 --lr 0.01 --json --sample 12 "
                                  "--prompt cde --temperature 0" +
                                  kTinyModel);
  EXPECT_LT(parseNumbers(outcome.out).at("val_loss"), 0.1);
  EXPECT_EQ(parseString(outcome.out, "sample"), "cdefghi\nabcdefg");
}

TEST_F(TrainCommand, ASampleOfNoiseCannotUpsetATerminal) {
  const Outcome outcome =
      succeed("train --data random --steps 1 --json --sample 2000 --set vocab=300" + kTinyModel);
  // The parser refuses malformed UTF-8.
  const std::string sample = parseString(outcome.out, "sample");
  EXPECT_EQ(sample.size(), 2000);
  EXPECT_EQ(sample.find_first_of(std::string("\0\a\b\r\x1b\x7f", 6)), std::string::npos);
}

TEST_F(TrainCommand, ThreadsFusionAndValidationChangeNoBit) {
  const std::string flags = "--steps 6 --accumulate 2 --set dropout=0.2 ";
  const std::vector<Numbers> expected = train(flags + "--threads 1");
  ASSERT_EQ(expected.size(), 7);
  EXPECT_EQ(train(flags + "--threads 2"), expected);
  EXPECT_EQ(train(flags + "--threads 3"), expected);
  EXPECT_EQ(train(flags + "--fusion off"), expected);
  EXPECT_EQ(column(train(flags + "--eval-every 1"), "loss"), column(expected, "loss"));
}

TEST_F(TrainCommand, EachOptimizerFlagAndTheSeedTakeEffect) {
  const std::string flags = "--steps 4 --lr 0.05 ";
  const double usual = train(flags).back().at("val_loss");
  for (const char* flag :
       {"--beta1 0.5", "--beta2 0.5", "--weight-decay 1", "--clip 0", "--seed 1"})
    EXPECT_NE(train(flags + flag).back().at("val_loss"), usual) << flag;
}

TEST_F(TrainCommand, ScalerFlagsTurnScalingOnInAnyPrecision) {
  EXPECT_THAT(column(train("--steps 5 --loss-scale 4 --scale-interval 2"), "loss_scale"),
              ElementsAre(4, 4, 8, 8, 16));
  EXPECT_THAT(column(train("--steps 1 --precision f16"), "loss_scale"), ElementsAre(65536));
}

TEST_F(TrainCommand, ADivergedRunLogsItsSkipsAndFails) {
  const Outcome outcome = run("train --data text.txt --log log --steps 99 --lr 1e30" + kTinyModel);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("50 steps in a row"));
  const std::vector<Numbers> log = readLog("log");
  EXPECT_THAT(column(log, "skipped"), testing::Contains(1).Times(50));
  EXPECT_TRUE(std::isnan(log.back().at("grad_norm")));
}

TEST_F(TrainCommand, AConfigurationFileYieldsToTheCommandLine) {
  folder.write("run.toml", R"(# A run.
data = ["text.txt", "text.txt"]
set = ["layers=1", "heads=2", "width=64"]
seq = 8
batch = 4
steps = 99
lr = 0.5 # high
min_lr = 0.5
val-fraction = 0.5
json = true
)");
  const Outcome outcome = succeed("train --config run.toml --steps 2 --set width=16 --log log");
  EXPECT_THAT(column(readLog("log"), "lr"), ElementsAre(0.5, 0.5));
  EXPECT_EQ(parseNumbers(outcome.out).at("val_tokens"), 249 * 8);
  EXPECT_EQ(succeed("plan --config run.toml --set width=16").out,
            succeed("plan --json" + kTinyModel).out);
}

TEST_F(TrainCommand, DrawsABarThatFitsTheTerminal) {
  constexpr int kColumns = 70;
  const std::string shown = runOnTerminal("train --data text.txt --steps 3" + kTinyModel, kColumns);
  EXPECT_THAT(shown, testing::ContainsRegex("\\[=+\\] step 3/3"));
  const std::string_view erase = "\x1b[K";
  std::istringstream frames(shown);
  for (std::string frame; std::getline(frames, frame, '\r');) {
    if (frame.starts_with(erase))
      EXPECT_LT(frame.size() - erase.size(), kColumns) << frame;
  }
}

} // namespace
} // namespace ingot::test
