// However a run goes, its work stays and its exit status is true.

#include "tests/tools/tool.h"

#include <fmt/core.h>
#include <ingot/checkpoint.h>

#include <cmath>
#include <csignal>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const std::string kTrain = "train --data text.txt --out run" + kTinyModel;

class Keeping : public ToolTest {
protected:
  double lossOf(const std::string& weights, const std::string& data = "text.txt") const {
    return parseNumbers(
               succeed(fmt::format("eval --json --data {} --weights {}", data, weights)).out)
        .at("loss");
  }
  int64_t savedStep() const { return describeCheckpoint(folder / "run").step; }
};

TEST_F(Keeping, TheLastSoundCheckpointOutlastsADivergence) {
  succeed(kTrain + " --steps 6 --save-every 1 --keep 1 --val-fraction 0");
  const Outcome diverged = run(kTrain + " --resume --steps 100 --lr 1e30");
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, HasSubstr("the last sound checkpoint is 'run/step-00000006'"));
  EXPECT_TRUE(std::isfinite(lossOf("run/step-00000006")));
  for (const char* command :
       {"export -o model", "generate", "eval --data text.txt", "train --data text.txt"})
    expectRefused(fmt::format("{} --weights run", command),
                  "the last sound one is 'run/step-00000006'");
  const std::string newest = describeCheckpoint(folder / "run").path;
  EXPECT_EQ(run("eval --data text.txt --weights " + newest).status, 1);
  expectRefused("export -o model --weights " + newest, "has diverged");
  succeed("export -o model --weights run/step-00000006");
  EXPECT_EQ(run(kTrain + " --resume --steps " + std::to_string(savedStep())).status, 1);
}

TEST_F(Keeping, TheBestCheckpointIsKeptAndNamed) {
  // The model first learns which letters there are, and then an order that this text lacks.
  std::string reversed = folder.read("text.txt");
  std::ranges::reverse(reversed);
  folder.write("reversed.txt", reversed);
  const std::string command = kTrain + " --val-data reversed.txt --eval-every 3 --save-every 10 "
                                       "--keep 1 --lr 0.02 --log log --resume";
  succeed(command + " --steps 50");
  const Outcome outcome = succeed(command + " --steps 80");
  Numbers best = {{"val_loss", INFINITY}};
  for (const Numbers& line : readLog("log")) {
    if (line.contains("val_loss") && line.at("val_loss") < best.at("val_loss"))
      best = line;
  }
  ASSERT_LT(best.at("step"), 50);
  const std::string name = fmt::format("run/step-{:08}", static_cast<int>(best.at("step")));
  EXPECT_THAT(outcome.err, HasSubstr("the best checkpoint is '" + name));
  EXPECT_EQ(lossOf(name, "reversed.txt"), best.at("val_loss"));
  EXPECT_EQ(shell("ls run").out, name.substr(4) + "\nstep-00000080\n");
}

TEST_F(Keeping, ACheckpointWithAUsersFileIsNotRemoved) {
  succeed(kTrain + " --steps 2 --save-every 1 --val-fraction 0");
  folder.write("run/step-00000001/weights-merged.safetensors", "mine");
  succeed(kTrain + " --steps 5 --keep 1 --resume");
  EXPECT_EQ(shell("ls run").out, "step-00000001\nstep-00000005\n");
}

TEST_F(Keeping, WeightsThatAResumeWouldIgnoreAreRefused) {
  succeed(kTrain + " --steps 4 --save-every 2");
  expectRefused(kTrain + " --resume --weights run/step-00000002/", "to roll back");
  const std::string second = "train --data text.txt --steps 2 --out second --resume --weights ";
  succeed(second + "run/step-00000002");
  succeed(second + "run/step-00000002 --steps 3");
  expectRefused(second + "run/step-00000004", "would ignore those weights");
}

TEST_F(Keeping, ARunThatMostlySkipsOrEndsWithNanFails) {
  const Outcome skipping = run(kTrain + " --steps 20 --lr 1e30");
  EXPECT_EQ(skipping.status, 1);
  EXPECT_THAT(skipping.err, HasSubstr("19 of 20 steps were skipped"));
  EXPECT_THAT(skipping.err, HasSubstr(".cpp:")) << "the blame";
  EXPECT_EQ(savedStep(), 20);
  EXPECT_EQ(run(kTrain + " --resume").status, 1);

  // Only the last update breaks the weights.
  for (const char* flags : {"", " --val-fraction 0 --out last"}) {
    const Outcome last = run("train --data text.txt --steps 1 --lr 1e30" + kTinyModel + flags);
    EXPECT_EQ(last.status, 1);
    EXPECT_THAT(last.err, HasSubstr("a loss that is not finite"));
  }
}

TEST_F(Keeping, StepsThatLowerTheInitialLossScaleDoNotCount) {
  succeed(kTrain + " --precision f16 --loss-scale 16777216 --steps 4 --log log");
  EXPECT_EQ(readLog("log").at(2).at("skipped"), 1);
}

TEST_F(Keeping, ARunFailsIfTheDefaultLossScaleLeftItsCheckpointUntrained) {
  // The gradient of one token's logit is nearly the loss scale, which f16 cannot hold.
  const std::string flags = " --precision f16 --set vocab=8000 --seq 1 --batch 1 --steps 1";
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Outcome untrained = run(kTrain + flags + " --resume");
    EXPECT_EQ(untrained.status, 1);
    EXPECT_THAT(untrained.err, HasSubstr("no weight has changed"));
  }
  succeed(kTrain + flags + " --resume --steps 20");
  EXPECT_THAT(succeed("train --data text.txt" + kTinyModel + flags).err,
              HasSubstr("warning: no weight has changed"));
}

TEST_F(Keeping, ARunGoesOnWhenItsReaderLeaves) {
  shell(commandFor(kTrain + " --steps 2000 2>&1 | head -1"));
  EXPECT_EQ(savedStep(), 2000);
}

TEST_F(Keeping, ATerminalOrASchedulerThatEndsARunLetsItSave) {
  for (const int signal : {SIGHUP, SIGUSR2, SIGXCPU}) {
    fs::remove_all(folder / "run");
    fs::remove(folder / "log");
    // The tests themselves may run under nohup.
    Process process = startShell("exec env --default-signal " +
                                 commandFor(kTrain + " --steps 100000000 --log log"));
    waitUntil([&] { return !folder.read("log").empty(); });
    process.signal(signal);
    EXPECT_EQ(process.wait(), 75);
    EXPECT_EQ(savedStep(), readLog("log").back().at("step"));
  }
}

TEST_F(Keeping, ALogOnAFullDiskEndsTheRunAfterASave) {
  const std::string command = kTrain + " --steps 20 --log log --resume";
  const Outcome full = shell(onFullDisk("log", 700) + commandFor(command));
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr(fmt::format("step {} is saved in 'run'", savedStep())));
  succeed(command);
  succeed("train --data text.txt --steps 20 --out whole" + kTinyModel);
  EXPECT_EQ(readTensors("run"), readTensors("whole"));
}

#ifndef INGOT_SANITIZE
TEST_F(Keeping, AReportFitsUnderALimitOnAddresses) {
  succeed("compile -o step.ingot" + kTinyModel);
  const Outcome outcome = shell(
      "ulimit -v 300000 && " +
      commandFor("ingot-run step.ingot --data text.txt --steps 15 --threads 1 --report run.html"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(folder.read("run.html"), HasSubstr("GFLOP/s"));
}
#endif

} // namespace
} // namespace ingot::test
