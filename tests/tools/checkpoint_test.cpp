// Saving, stopping and resuming, and the commands that read a checkpoint's weights.

#include "tests/tools/tool.h"

#include <fmt/core.h>
#include <ingot/checkpoint.h>

#include <csignal>
#include <random>
#include <thread>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kModel = kTinyModel + " --set dropout=0.2 --precision f16";
const std::string kRun = "ingot-run step.ingot --data text.txt --threads 1 ";
const std::string kSettings =
    " --accumulate 2 --seed 7 --lr 0.01 --warmup 5 --beta2 0.9 --loss-scale 8 --scale-interval 9 ";

class Checkpoints : public ToolTest {
protected:
  Checkpoints() { succeed("compile -o step.ingot" + kModel); }

  std::vector<std::string> saved(const std::string& run) const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder / run)) {
      if (entry.is_directory())
        names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }

  /// Kills a run at random moments, and expects the bits of one that was left alone.
  void expectToSurvive(int kills) const {
    const std::string run =
        kRun + kSettings + fmt::format("--steps {} --eval-every 4 --resume ", 20 * kills);
    succeed(run + "--out unbroken --log unbroken.log");
    // A save takes longer than a step, so most kills land in one.
    const std::string broken = run + "--out broken --log broken.log --save-every 1 --keep 1";
    std::mt19937 random(kills);
    int killed = 0;
    for (int attempt = 0; attempt < kills; ++attempt) {
      const size_t logged = folder.read("broken.log").size();
      Process process = start(broken);
      // The others die while they start and load.
      if (attempt % 4 != 3)
        waitUntil([&] { return folder.read("broken.log").size() > logged || hasEnded(); });
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 8000));
      process.signal(SIGKILL);
      const int status = process.wait();
      ASSERT_THAT(status, testing::AnyOf(0, 128 + SIGKILL)) << folder.read(".started.err");
      killed += status == 0 ? 0 : 1;
    }
    EXPECT_GT(killed, kills / 2);
    succeed(broken);
    EXPECT_EQ(readResults("broken.log"), readResults("unbroken.log"));
    EXPECT_TRUE(readTensors("broken") == readTensors("unbroken"));
    EXPECT_EQ(saved("broken").size(), 1);
  }

  bool hasEnded() const { return !folder.read(".started.out").empty(); }
};

using LongCheckpoints = Checkpoints;

TEST_F(Checkpoints, SurviveKills) { expectToSurvive(8); }

TEST_F(LongCheckpoints, SurviveFiftyKills) { expectToSurvive(50); }

TEST_F(Checkpoints, ASignalSavesAndTheRunResumesWithoutItsFlags) {
  const std::string endless = kRun + "--out run --log log --resume";
  std::string settings = kSettings + "--steps 1000000 --keep 0";
  int64_t step = 0;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) {
    const size_t logged = folder.read("log").size();
    Process process = start(endless + std::exchange(settings, ""));
    waitUntil([&] { return folder.read("log").size() > logged + 1000; });
    process.signal(signal);
    ASSERT_EQ(process.wait(), 75) << folder.read(".started.err");
    EXPECT_THAT(folder.read(".started.err"), HasSubstr(step == 0 ? "afresh" : "resuming from"));
    EXPECT_THAT(folder.read(".started.err"), HasSubstr("again with --resume"));
    step = describeCheckpoint(folder / "run").step;
    EXPECT_EQ(readLog("log").size(), step);
  }
  EXPECT_EQ(saved("run").size(), 3);

  Process unbroken = start(kRun + kSettings + "--steps 1000000 --log unbroken.log --out unbroken");
  waitUntil([&] { return std::ranges::count(folder.read("unbroken.log"), '\n') > step; });
  expectRefused(kRun + "--out unbroken --resume", "another run is writing to 'unbroken'");
  unbroken.signal(SIGTERM);
  unbroken.wait();
  std::vector<Numbers> expected = readResults("unbroken.log");
  expected.resize(step);
  EXPECT_EQ(readResults("log"), expected);
}

TEST_F(Checkpoints, KeepsTheNewestAndRefusesAnotherRun) {
  succeed(kRun + "--steps 7 --save-every 2 --keep 4 --out run --log log");
  succeed("train --data text.txt --precision f16 --steps 9 --out run --resume --log log");
  EXPECT_THAT(saved("run"), ElementsAre(testing::EndsWith("6"), testing::EndsWith("7"),
                                        testing::EndsWith("8"), testing::EndsWith("9")));
  EXPECT_THAT(succeed(kRun + "--out run --resume").err, HasSubstr("nothing is left to train"));
  EXPECT_EQ(parseNumbers(succeed("inspect --json run").out).at("step"), 9);

  const std::string log = folder.read("log");
  const std::string again = "train --data text.txt --precision f16 --log log --out run";
  expectRefused(again, "add --resume");
  expectRefused(again + " --resume --seed 1", "was trained with --seed 0");
  expectRefused(again + " --resume --model gpt-tiny", "the checkpoint has heads=2");
  expectRefused(again + " --resume --set heads=4", "model.heads");
  expectRefused(again + " --resume --val-fraction 0.3", "data");
  EXPECT_EQ(folder.read("log"), log);
}

TEST_F(Checkpoints, DamageAndAFullDiskLeaveThePreviousOneUsable) {
  succeed("compile -o step.ingot --set vocab=8192" + kTinyModel);
  const std::string run = kRun + "--val-fraction 0 --steps 4 --save-every 2 --resume ";
  succeed(run + "--out run --log log");
  const std::vector<Numbers> expected = readResults("log");
  const auto tensors = readTensors("run");

  for (const bool flips : {true, false}) {
    const std::filesystem::path file = tensorFiles("run").front();
    std::string bytes = folder.read(file.string());
    if (flips)
      bytes[bytes.size() / 2] ^= 4;
    else
      bytes.pop_back();
    folder.write(file.string(), bytes);
    expectRefused("inspect run", file.filename());

    // In blocks of 512 bytes: room for the kernels, but not for the weights.
    const Outcome full = shell("ulimit -f 900 && exec " + commandFor(run + "--out run --log log"));
    EXPECT_EQ(full.status, 1);
    EXPECT_THAT(full.err, HasSubstr("goes on from step 2"));
    EXPECT_THAT(full.err, HasSubstr("File too large"));
    EXPECT_EQ(verifyCheckpoint(folder / "run").step, 2);

    succeed(run + "--out run --log log");
    EXPECT_EQ(readResults("log"), expected);
    EXPECT_TRUE(readTensors("run") == tensors);
  }
}

TEST_F(Checkpoints, EvalGenerateAndTrainTakeTheModelAndItsWeights) {
  const std::string flags = " --json --data text.txt --precision f16 ";
  const Numbers trained = parseNumbers(
      succeed(kRun + "--json --val-data text.txt --steps 300 --lr 0.01 --out run").out);
  ASSERT_LT(trained.at("val_loss"), 0.2);
  EXPECT_EQ(parseNumbers(succeed("eval --weights run" + flags).out).at("loss"),
            trained.at("val_loss"));
  EXPECT_EQ(succeed("generate --weights run --prompt cde --tokens 12 --top-k 1").out,
            "cdefghi\nabcdefg\n");

  const Numbers shorter = parseNumbers(succeed("eval --weights run --seq 3" + flags).out);
  EXPECT_EQ(shorter.at("tokens"), 1998);
  EXPECT_LT(shorter.at("loss"), 0.2);

  const Numbers frozen =
      parseNumbers(succeed("train --weights run --lr 0 --steps 1 --val-data text.txt" + flags).out);
  EXPECT_EQ(frozen.at("steps"), 1);
  EXPECT_EQ(frozen.at("val_loss"), trained.at("val_loss"));

  expectRefused("eval --weights run --model gpt-tiny --set layers=1 --set width=16" + flags,
                "the checkpoint has heads=2");
  expectRefused("generate --weights missing", "missing");
  expectRefused(kRun + "--weights text.txt", "text.txt");
}

TEST_F(LongCheckpoints, ResidentMemoryFollowsThePlanOnGpt2) {
  succeed("compile -o step.ingot --model gpt2 --seq 1024 --batch 1 --threads 2");
  const double plan = parseNumbers(succeed("inspect --json step.ingot").out).at("peak_bytes");
  // The second run loads what the first has saved.
  for (const std::string steps : {"1", "2"}) {
    Process process =
        start("ingot-run step.ingot --data random --out run --resume --keep 1 --steps " + steps);
    ASSERT_EQ(process.wait(), 0) << folder.read(".started.err");
    fmt::print("planned {:.0f} bytes, resident {}\n", plan, process.peakResidentBytes());
#ifndef INGOT_SANITIZE // ASan takes memory of its own.
    EXPECT_NEAR(static_cast<double>(process.peakResidentBytes()), plan, (0.05 * plan) + 64_MiB);
#endif
  }
}

} // namespace
} // namespace ingot::test
