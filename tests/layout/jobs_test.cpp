#include "tests/ranks/launch.h"
#include "tests/tools/tool.h"

#include <fmt/format.h>
#include <ingot/checkpoint.h>
#include <ingot/layout.h>

namespace ingot::test {
namespace {

using testing::HasSubstr;

class LayoutOfAJob : public ToolTest {
protected:
  Outcome succeedOn(int ranks, const std::string& arguments) const {
    const Outcome outcome = shell(fmt::format(
        "exec '{}' {}", fmt::join(launcher(ranks, folder.path()), "' '"), commandFor(arguments)));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  std::string layoutOfRun() const {
    return describeCheckpoint(folder / "run").programMetadata.at(kChosenLayoutKey);
  }

  const std::string command =
      "train --data random --set dropout=0.1 --schedule constant --threads 1" + kTinyModel;
};

TEST_F(LayoutOfAJob, StaysOnResumingUnlessTheRanksChange) {
  const std::string run = command + " --out run --resume --log run.log --steps ";
  const Outcome first =
      succeedOn(2, run + "2 --layout auto --accumulate 4 --zero 3 --recompute full "
                         "--tensor-parallel 1 --context-parallel 1 --reduction ordered");
  EXPECT_THAT(first.err, HasSubstr("The choice gives the bits of one rank"));
  const std::string layout = layoutOfRun();
  EXPECT_THAT(layout, testing::ContainsRegex("^--ranks 2 --zero 3.* --recompute full$"));

  // A search would never recompute with so much memory.
  EXPECT_THAT(succeedOn(2, run + "4").err, HasSubstr("keeping the run's layout"));
  EXPECT_EQ(layoutOfRun(), layout);

  EXPECT_THAT(succeed(run + "6").err, HasSubstr("since the number of ranks has changed"));
  EXPECT_EQ(layoutOfRun(), "--ranks 1 --zero 0");
  EXPECT_THAT(succeed(run + "7 --recompute selective").err, HasSubstr("since --recompute has"));

  succeed(command + " --accumulate 4 --log alone.log --steps 7");
  EXPECT_EQ(readResults("run.log"), readResults("alone.log"));
}

TEST_F(LayoutOfAJob, ANewChoiceKeepsTheRunsBitsAndFitsTheMemoryThatIsLeft) {
  const std::string run = command + " --out run --resume --log run.log --steps ";
  succeed(run + "1 --layout auto --accumulate 4");
  EXPECT_THAT(succeedOn(2, run + "2").err, HasSubstr("among those that keep the run's bits"));
  const auto bytesOfRun = [&] {
    return std::stoll(describeCheckpoint(folder / "run").programMetadata.at(kChosenBytesKey));
  };
  const int64_t before = bytesOfRun();
  const std::string less = fmt::format(" --device-memory {}", before - 1);
  const Outcome outcome = shell(fmt::format(
      "exec '{}' {}", fmt::join(launcher(2, folder.path()), "' '"), commandFor(run + "3" + less)));
  EXPECT_THAT(outcome.err, HasSubstr("since a rank's memory has changed"));
  // The threads' scratch may leave no layout room in so small a model.
  EXPECT_TRUE(outcome.status == 2 || bytesOfRun() < before) << outcome.err;

  succeed(run + "4");
  succeed(command + " --accumulate 4 --log alone.log --steps 4");
  EXPECT_EQ(readResults("run.log"), readResults("alone.log"));
  EXPECT_THAT(this->run(command + " --steps 1 --device-memory 1KiB").err,
              HasSubstr("the plan needs"));
}

TEST_F(LayoutOfAJob, AProgramTakesOneMicroBatchForEachRankWhateverItsLayout) {
  succeed("compile -o step.ingot --ranks 2 --layout auto --tensor-parallel 2" + kTinyModel);
  succeedOn(2, "ingot-run step.ingot --data random --steps 1 --log run.log");
  EXPECT_EQ(readLog("run.log").at(0).at("tokens"), 2 * 4 * 8);
}

} // namespace
} // namespace ingot::test
