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
  void expectLosses(const std::string& log, size_t first, double bound,
                    const std::string& released = "losses.jsonl") const {
    const std::vector<Numbers> all = readResults(released);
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

TEST_F(Released, ItsUnrolledLstmTrainsOnAsAScan) {
  succeed(
      "train --model lstm-tiny --set width=2 --set features=3 --set classes=4 --seq 5 --batch 2 "
      "--data random --steps 6 --log resumed.jsonl --out lstm --resume");
  expectLosses("resumed.jsonl", 3, tolerance(f32, {.roundings = 16, .terms = 256}), "lstm.jsonl");
}

TEST_F(Released, ItsAdaptersGoOnWithTheirSharedA) {
  const double bound = tolerance(f32, {.roundings = 16, .terms = 256});
  const auto lossOf = [&](const std::string& weights) {
    return parseNumbers(succeed("eval --json --data text.txt --seq 4 " + weights).out).at("loss");
  };
  // The release's own export is the oracle of the merge, and so of the bits of every weight.
  succeed("export --weights lora -o merged");
  EXPECT_TRUE(folder.read("merged/model.safetensors") == folder.read("lora.safetensors"));
  const double loss = lossOf("--weights lora");
  EXPECT_NEAR(lossOf("--model merged") / loss, 1, bound);
  succeed("export --weights lora_base -o base");
  succeed("export --adapter --weights lora -o adapter");
  EXPECT_NEAR(lossOf("--model base --weights adapter") / loss, 1, bound);

  succeed("train --lora 2 --data tokens.bin --steps 6 --lr 0.1 --log resumed.jsonl --out lora "
          "--resume");
  expectLosses("resumed.jsonl", 3, bound, "lora.jsonl");
}

TEST_F(Released, ItsRunTrimsOnlyTheLogThatItWrote) {
  const std::string model = "train --set layers=1 --set heads=1 --set width=4 --seq 4 --batch 2";
  // One of them went on beyond the checkpoint's step, and one ended there.
  succeed(model + flags + " --seed 1 --log longer.jsonl");
  succeed(model + flags + " --seed 1 --steps 3 --log equal.jsonl");
  const std::string resume = model + flags + " --out run --resume --log ";
  for (const std::string log : {"longer.jsonl", "equal.jsonl"}) {
    const std::string before = folder.read(log);
    expectRefused(resume + log, "is the log of another run");
    EXPECT_EQ(folder.read(log), before);
  }
  std::filesystem::copy(folder / "losses.jsonl", folder / "own.jsonl");
  succeed(resume + "own.jsonl");
  expectLosses("own.jsonl", 0, tolerance(f32, {.roundings = 16, .terms = 256}));
  EXPECT_NE(folder.read("own.jsonl"), folder.read("losses.jsonl")) << "the steps' times";
}

TEST_F(Released, ItsModelWithMoreTokensThanBytesReadsTextOnlyOnceItIsTold) {
  for (const std::string command :
       {"eval --data text.txt", "train --data text.txt --steps 1", "generate --tokens 2"}) {
    expectRefused(command + " --weights wide", "does not say whether it learnt");
    succeed(command + " --weights wide --tokenizer bytes");
  }
  succeed("eval --data text.txt --weights run");
  // A resumed run has its own data, which tells.
  succeed("train --data tokens.bin --out wide --resume --steps 2");
  const std::string eval = "eval --json --data text.txt --weights wide";
  EXPECT_EQ(succeed(eval).out, succeed(eval + " --tokenizer bytes").out);
}

} // namespace
} // namespace ingot::test
