// The tools under mpirun.

#include "tests/ranks/launch.h"
#include "tests/runtime/tensor_file.h"
#include "tests/support/tolerance.h"
#include "tests/tools/trace.h"

#include <fmt/format.h>
#include <ingot/checkpoint.h>
#include <sched.h>

#include <csignal>
#include <numeric>

namespace ingot::test {
namespace {

using testing::HasSubstr;

const std::string kModel = kTinyModel + " --set dropout=0.2";
const std::string kEndless = "ingot-run two.ingot --data text.txt --threads 1 --steps 1000000 "
                             "--out run --resume --log log ";

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

class OnRanks : public ToolTest {
protected:
  /// Each rank leaves its process id in "pid.RANK".
  std::string job(int ranks, const std::string& arguments) const {
    return fmt::format(R"(exec '{}' sh -c 'echo $$ >pid.$OMPI_COMM_WORLD_RANK; exec "$@"' - {})",
                       fmt::join(launcher(ranks, folder.path()), "' '"), commandFor(arguments));
  }

  Outcome succeedOn(int ranks, const std::string& arguments) const {
    Outcome outcome = shell(job(ranks, arguments));
    EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
    return outcome;
  }

  void expectRefusedOnce(int ranks, const std::string& arguments,
                         const std::string& message) const {
    const Outcome outcome = shell(job(ranks, arguments));
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_EQ(occurrences(outcome.err, message), 1) << outcome.err;
  }

  /// Starts a run of two ranks, and signals one of them once it has logged a few more steps.
  Outcome interrupt(const std::string& flags, int rank, int signal) const {
    const size_t logged = folder.read("log").size();
    Process process = startShell(job(2, kEndless + flags));
    waitUntil([&] { return folder.read("log").size() > logged + 1000; });
    kill(std::stoi(folder.read(fmt::format("pid.{}", rank))), signal);
    const int status = process.wait();
    return {status, folder.read(".started.out"), folder.read(".started.err")};
  }
};

using LongOnRanks = OnRanks;

TEST_F(OnRanks, ExpertsThatWereSpreadEvaluateOnOneRank) {
  const std::string data = " --data text.txt --json --threads 1";
  const std::string train = "train --model moe-tiny --set hidden=8 --set experts=2" + kModel +
                            data + " --steps 2 --val-data text.txt --out run --expert-parallel 2";
  const double spread = parseNumbers(succeedOn(2, train).out).at("val_loss");
  const double alone = parseNumbers(succeed("eval --weights run" + data).out).at("loss");
  EXPECT_NEAR(alone, spread, spread * tolerance(f32, {.roundings = 8, .terms = 16}));
}

TEST_F(LongOnRanks, ExpertsThatDropNoTokenResumeWithTheirBits) {
  const std::string train = "train --model mixtral-tiny --set hidden=24 --set kv_heads=1" + kModel +
                            " --data text.txt --precision bf16 --lr 0.01 --min-lr 0.01 --threads 1";
  const auto weightsOf = [&](const std::string& run) {
    succeed(fmt::format("export --weights {0} -o {0}-folder", run));
    return folder.read(run + "-folder/model.safetensors");
  };
  const auto expectSameAfterResuming = [&](const std::string& name, const std::string& flags) {
    succeedOn(2, fmt::format("{} {} --steps 4 --out {}", train, flags, name));
    succeedOn(2, fmt::format("{} {} --steps 2 --out {}-resumed", train, flags, name));
    succeedOn(2, fmt::format("{} {} --steps 4 --out {}-resumed --resume", train, flags, name));
    EXPECT_TRUE(weightsOf(name + "-resumed") == weightsOf(name)) << flags;
  };
  expectSameAfterResuming("spread", "--expert-parallel 2");
  expectSameAfterResuming("sharded", "--zero 3");
}

TEST_F(OnRanks, ShareOutTensorsWithTheBitsOfOneRank) {
  std::vector<int32_t> tokens(168);
  std::iota(tokens.begin(), tokens.end(), 0);
  const std::vector<int32_t> labels(tokens.rbegin(), tokens.rend());
  folder.write("rows.safetensors", TensorFile()
                                       .add("ids", "I32", {21, 8}, tokens)
                                       .add("labels", "I32", {21, 8}, labels)
                                       .bytes());
  const std::string flags = " --data rows.safetensors --steps 4 --threads 1 --log ";
  succeed("train --accumulate 2" + kModel + flags + "one.log");
  succeedOn(2, "train --zero 3" + kModel + flags + "two.log");
  ASSERT_EQ(readResults("one.log").size(), 5);
  EXPECT_EQ(readResults("two.log"), readResults("one.log"));
}

/// What runs `arguments` in each of two ranks, after these words of the shell.
std::string eachRank(const std::string& folder, const std::string& words,
                     const std::string& arguments) {
  return fmt::format(R"(exec '{}' sh -c '{} "$@"' - {})", fmt::join(launcher(2, folder), "' '"),
                     words, commandFor(arguments));
}

TEST_F(OnRanks, ThatSeeDifferentNumbersOfCoresTrainTogether) {
  const std::string train = "train --data text.txt --steps 2 --accumulate 2" + kModel + " --log ";
  succeed(train + "one.log");
  const std::string confine = fmt::format(
      "[ $OMPI_COMM_WORLD_RANK = 0 ] || taskset -pc {} $$ >/dev/null; exec", sched_getcpu());
  const Outcome two =
      shell(eachRank(folder.path(), confine, train + "two.log --memory-budget 1GiB"));
  ASSERT_EQ(two.status, 0) << two.err;
  EXPECT_EQ(readResults("two.log"), readResults("one.log"));
}

TEST_F(OnRanks, OfALauncherThatSetsOnlyPmixVariablesAreOneJob) {
  const std::string train = "train --data text.txt --steps 2 --threads 1" + kModel + " --log ";
  succeed(train + "one.log --accumulate 2");
  const Outcome two =
      shell(eachRank(folder.path(), "unset OMPI_COMM_WORLD_SIZE; exec", train + "two.log"));
  ASSERT_EQ(two.status, 0) << two.err;
  EXPECT_EQ(readResults("two.log"), readResults("one.log"));
}

#ifndef INGOT_SANITIZE // Its runtime must be the first library.
TEST_F(OnRanks, OfAHostWithAnotherMpiAreRefusedByItsName) {
  const Outcome outcome = shell("PMI_SIZE=2 LD_PRELOAD='" INGOT_ANOTHER_MPI "' " +
                                commandFor("train --data text.txt" + kModel));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("another MPI than Open MPI (MPICH Version: 4.0.2); link"));
}
#endif

TEST_F(OnRanks, ReadManyMicroBatchesOneByOneWithTheBitsOfOneRank) {
  // Each of two ranks can hold its share of the first count, but not of the second.
  const std::string train =
      "train --data text.txt --steps 2 --threads 1" + kModel + " --accumulate ";
  for (const std::string count : {"300", "600"}) {
    succeed(fmt::format("{0}{1} --log one{1}", train, count));
    succeedOn(2, fmt::format("{0}{1} --zero 3 --log two{1}", train, count));
    EXPECT_EQ(readResults("two" + count), readResults("one" + count));
  }
}

TEST_F(OnRanks, GiveTheBitsOfOneRankAndSpeakOnce) {
  const std::string flags = " --data text.txt --steps 4 --threads 1 --json --log ";
  const Outcome one = succeed("train --accumulate 2 --out one" + kModel + flags + "one.log");
  const Outcome two =
      succeedOn(2, "train --zero 3 --out two" + kModel + flags + "two.log --profile");
  EXPECT_EQ(parseNumbers(two.out).at("val_loss"), parseNumbers(one.out).at("val_loss"));
  EXPECT_EQ(occurrences(two.err, "step 4/4"), 1) << two.err;
  EXPECT_EQ(readResults("two.log"), readResults("one.log"));
  EXPECT_TRUE(readTensors("two") == readTensors("one"));

  EXPECT_EQ(occurrences(two.err, "By rank"), 1) << two.err;
  const Trace trace(folder.read("ingot-trace.json"));
  EXPECT_EQ(trace.events.at("rank 1: steps"), 3);
  EXPECT_GT(trace.ranks.at(1).at("transfers_ms"), 0);
}

TEST_F(LongOnRanks, TokenAccuracyIsThatOfOneRank) {
  succeed(
      "train --model gemma2-tiny --set vocab=131 --data text.txt --steps 6 --lr 0.01 --out run" +
      kModel);
  const std::string eval = "eval --json --weights run --data text.txt --threads 1";
  const double accuracy = parseNumbers(succeed(eval).out).at("accuracy");
  EXPECT_GT(accuracy, 0.05);
  EXPECT_LT(accuracy, 1);
  for (const char* layout :
       {"", " --tensor-parallel 2", " --tensor-parallel 2 --sequence-parallel"})
    EXPECT_EQ(parseNumbers(succeedOn(2, eval + layout).out).at("accuracy"), accuracy) << layout;
}

TEST_F(LongOnRanks, FineTuneAFolderWithAdapters) {
  std::filesystem::copy("fixtures/pretrained/llama", folder / "llama");
  const std::string train =
      "train --model llama --lora 2 --data random --seq 8 --steps 3 --lr 0.05 "
      "--accumulate 2 --threads 1 --log ";
  succeed(train + "one.log");
  succeedOn(4, train + "four.log --tensor-parallel 2 --zero 3 --out four");
  const std::vector<Numbers> one = readLog("one.log");
  const std::vector<Numbers> four = readLog("four.log");
  ASSERT_EQ(four.size(), 3);
  for (size_t step = 0; step < four.size(); ++step) {
    for (const char* key : {"loss", "grad_norm"})
      EXPECT_NEAR(four[step].at(key) / one[step].at(key), 1, tolerance(f32, {100, 32})) << step;
  }
  succeed("export --weights four -o merged");
}

TEST_F(OnRanks, WhatDoesNotDivideIsRefusedBeforeAnyWork) {
  const std::string train = "train --data text.txt --dump-ir dumps --log log ";
  expectRefusedOnce(2, train + "--tensor-parallel 3", "does not divide");
  expectRefusedOnce(2, train + "--accumulate 3", "a multiple of 2");
  expectRefused("compile -o two.ingot --dump-ir dumps --ranks 2 --accumulate 3", "a multiple of 2");
  EXPECT_FALSE(std::filesystem::exists(folder / "dumps"));
  // Only rank 0 meets this one.
  expectRefusedOnce(2, "train --data text.txt --log missing/log", "cannot write");
}

TEST_F(OnRanks, ASignalToOneMakesAllSaveAndADeadOneEndsTheJob) {
  succeed("compile -o two.ingot --ranks 2 --zero 3" + kModel);
  expectRefused(kEndless, "`mpirun -n 2`");

  const Outcome stopped = interrupt("", 1, SIGUSR1);
  EXPECT_EQ(stopped.status, 75);
  EXPECT_EQ(occurrences(stopped.err, "again with --resume"), 1) << stopped.err;
  const int64_t step = verifyCheckpoint(folder / "run").step;
  EXPECT_EQ(readLog("log").size(), step);

  const Outcome killed = interrupt("--save-every 1", 1, SIGKILL);
  EXPECT_EQ(killed.status, 128 + SIGKILL);
  EXPECT_THAT(killed.err, HasSubstr("rank 1"));
  EXPECT_GT(verifyCheckpoint(folder / "run").step, step);
}

TEST_F(LongOnRanks, AStalledRankEndsTheJobWithinTheTimeout) {
  succeed("compile -o two.ingot --ranks 2 --zero 3" + kModel);
  for (const int rank : {0, 1}) {
    const auto start = std::chrono::steady_clock::now();
    const Outcome stalled = interrupt("--save-every 1 --timeout 3", rank, SIGSTOP);
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(60));
    EXPECT_EQ(stalled.status, 1);
    EXPECT_THAT(stalled.err, testing::ContainsRegex(fmt::format("ingot-run: .*rank {}", rank)));
    EXPECT_GT(verifyCheckpoint(folder / "run").step, 0);
  }
}

TEST_F(LongOnRanks, ARunStoppedOnTwoRanksGoesOnWithFourAndOne) {
  succeed("compile -o two.ingot --ranks 2 --zero 3 --accumulate 4" + kModel);
  // The rate is constant, so that the runs may end at different steps.
  const std::string rate = " --lr 0.01 --min-lr 0.01 ";
  ASSERT_EQ(interrupt(rate, 0, SIGTERM).status, 75);
  const int64_t step = describeCheckpoint(folder / "run").step;
  const std::string train = "train --data text.txt --threads 1 --steps ";
  succeedOn(4, fmt::format("{}{} --zero 1 --out run --resume", train, step + 2));
  succeed(fmt::format("{}{} --out run --resume", train, step + 4));
  succeed(fmt::format("{}{} --out unbroken --accumulate 4", train, step + 4) + rate + kModel);
  EXPECT_TRUE(readTensors("run") == readTensors("unbroken"));

  const std::string eval = "eval --weights run --data text.txt --json";
  EXPECT_EQ(succeedOn(2, eval + " --zero 3").out, succeed(eval).out);
  const std::string generate = "generate --weights run --tokens 20";
  EXPECT_EQ(succeedOn(2, generate + " --zero 3").out, succeed(generate).out);
  const std::string sample = train + "1 --accumulate 2 --sample 20" + kModel;
  EXPECT_EQ(succeedOn(2, sample + " --zero 3").out, succeed(sample).out);
}

TEST_F(OnRanks, TwoRanksShareThreeBatchesOfDocuments) {
  std::string lines;
  for (int i = 10; i < 34; ++i)
    lines += fmt::format("{{\"prompt\": \"{}\", \"completion\": \"{}\"}}\n", i, 20 * i);
  folder.write("a.jsonl", lines);
  const std::string train = "train --data a.jsonl --val-data a.jsonl --steps 4 --accumulate 2 "
                            "--threads 1 --json" +
                            kModel;
  EXPECT_EQ(parseNumbers(succeed(train + " --log one").out).at("val_tokens"), 24 * 3);
  succeedOn(2, train + " --log two");
  EXPECT_EQ(readResults("two"), readResults("one"));
}

} // namespace
} // namespace ingot::test
