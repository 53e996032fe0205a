// A run's settings: from its configuration file, into its checkpoints, and out to each command.

#include "tests/tools/tool.h"

#include <fmt/core.h>

namespace ingot::test {
namespace {

using testing::HasSubstr;

const std::string kTrain = "train --data text.txt" + kTinyModel;

class Settings : public ToolTest {
protected:
  Numbers evaluate(const std::string& flags) const {
    return parseNumbers(succeed("eval --json --data text.txt " + flags).out);
  }
};

TEST_F(Settings, AResumeRoundsAndEvaluatesAsItsRunDid) {
  const std::string flags =
      " --precision f16 --fp32 block/0/attn --fp32 block/0/mlp --val-fraction 0.2 --eval-every 2 "
      "--eval-batches 1 --lr 0.01 --min-lr 0.01";
  succeed(kTrain + flags + " --steps 7 --out whole --log whole.jsonl");
  succeed(kTrain + flags + " --steps 3 --out parts --log parts.jsonl");
  succeed("train --data text.txt --steps 7 --out parts --log parts.jsonl --resume");
  EXPECT_EQ(readTensors("parts"), readTensors("whole"));
  std::vector<Numbers> parts = readResults("parts.jsonl");
  // The first part's final evaluation.
  parts.erase(parts.begin() + 4);
  EXPECT_EQ(parts, readResults("whole.jsonl"));
  succeed("generate --weights parts --tokens 2");
  succeed("train --data text.txt --steps 8 --out parts --resume --precision f32");
}

TEST_F(Settings, EvalHasTheRunsPrecisionUnlessItIsGiven) {
  succeed(kTrain + " --precision bf16 --steps 2 --out run");
  EXPECT_EQ(evaluate("--weights run"), evaluate("--weights run --precision bf16"));
  EXPECT_NE(evaluate("--weights run"), evaluate("--weights run --precision f32"));
  folder.write("run.toml", "precision = 'bf16'\nout = 'run'\n");
  succeed("export --config run.toml -o model");
  EXPECT_THAT(folder.read("model/config.json"), HasSubstr("float32"));
}

TEST_F(Settings, ARunsConfigurationFileStandsForWhatItTrained) {
  succeed(kTrain + " --steps 1 --out start");
  succeed("export --weights start -o base");
  for (const char* origin :
       {"model = 'base'", "weights = 'base'", "model = 'base'\nfrom_scratch = true"}) {
    shell("rm -rf run tuned");
    folder.write(
        "run.toml",
        fmt::format("{}\ndata = 'text.txt'\nsteps = 20\nlr = 0.01\nout = 'run'\n", origin));
    succeed("train --config run.toml");
    const double trained = evaluate("--weights run").at("loss");
    EXPECT_EQ(evaluate("--config run.toml").at("loss"), trained);
    EXPECT_GT(evaluate("--config run.toml --weights base").at("loss"), trained + 1);
    EXPECT_EQ(succeed("generate --tokens 6 --config run.toml").out,
              succeed("generate --tokens 6 --weights run").out);
    succeed("export --config run.toml -o tuned");
    EXPECT_NEAR(evaluate("--model tuned").at("loss"), trained, 1e-5);
  }
}

TEST_F(Settings, ARunAndItsBaseAreEvaluatedInEqualWindows) {
  succeed(kTrain + " --seq 32 --steps 20 --lr 0.01 --out start");
  succeed("export --weights start -o base");
  succeed("train --model base --data text.txt --seq 4 --batch 8 --steps 1 --lr 0 --out run");
  EXPECT_EQ(evaluate("--weights run"), evaluate("--model base"));
  EXPECT_EQ(evaluate("--weights run --seq 4").at("seq"), 4);
  EXPECT_THAT(succeed("eval --data text.txt --weights run").out, HasSubstr("in windows of 32"));
}

TEST_F(Settings, FineTuningHasDefaultsOfItsOwnWhichAResumeKeeps) {
  EXPECT_THAT(succeed(kTrain + " --steps 1 --out base").err,
              HasSubstr("learning rate 0.001 after 0 steps of warm-up"));
  const std::string tune = "train --data text.txt --weights base --steps 20";
  EXPECT_THAT(succeed(tune + " --out run --log log").err,
              HasSubstr("learning rate 0.0001 after 2 steps of warm-up"));
  EXPECT_DOUBLE_EQ(readLog("log").at(0).at("lr"), 5e-5);
  EXPECT_DOUBLE_EQ(readLog("log").at(1).at("lr"), 1e-4);
  EXPECT_THAT(succeed("train --data text.txt --out run --resume --steps 40").err,
              HasSubstr("learning rate 0.0001 after 2 steps"));
  EXPECT_THAT(succeed(tune + " --lora 2").err, HasSubstr("learning rate 0.0005 after 2 steps"));
  EXPECT_THAT(succeed(tune + " --lr 0.01 --warmup 0").err,
              HasSubstr("learning rate 0.01 after 0 steps"));
}

TEST_F(Settings, EitherValidationFlagOverridesTheOtherInAFile) {
  const auto tokensOf = [&](const std::string& flags) {
    return parseNumbers(succeed(kTrain + " --json --steps 1 " + flags).out)["val_tokens"];
  };
  folder.write("data.toml", "val_data = 'text.txt'");
  folder.write("fraction.toml", "val_fraction = 0.5");
  EXPECT_EQ(tokensOf("--config data.toml --val-fraction 0.5"), tokensOf("--config fraction.toml"));
  EXPECT_EQ(tokensOf("--config fraction.toml --val-data text.txt"), tokensOf("--config data.toml"));
  EXPECT_EQ(tokensOf("--config data.toml --val-fraction 0"), 0);
}

TEST_F(Settings, AConfigurationFileIsToml) {
  folder.write("run.toml",
               "out = \"exp#1\" # a comment\r\nset = [\n  'layers=1',\n  'width=16', # narrow\n]\n"
               "seq = 32\nsteps = 1_0\nlr = 1e-3\ndata = 'text.txt'\ntokens = 1\nsample = 1\n"
               "prompt = \"### Add\\n\\u00e9\"\n");
  EXPECT_EQ(parseNumbers(succeed("train --json --config run.toml").out).at("steps"), 10);
  EXPECT_TRUE(std::filesystem::exists(folder / "exp#1"));
  EXPECT_THAT(succeed("generate --config run.toml").out, testing::StartsWith("### Add\né"));
  folder.write("wide.toml", std::string_view("\xff\xfes\0e\0q\0=\0"
                                             "0\0",
                                             12));
  expectRefused("train --config wide.toml", "--seq '0' must be");
  for (const auto& [text, fault] : {std::pair{"steps = 1\nlr = 0,001", "line 2"},
                                    {"lr = [0.1, 0.2]", "takes one value"},
                                    {"min_lr = 0\nmin-lr = 0", "is set twice"},
                                    {"out = true", "is no switch"},
                                    {"out = 2027-01-01", "text in quotes"},
                                    {"data = text.txt", "text in quotes"}}) {
    folder.write("bad.toml", text);
    expectRefused("train --config bad.toml", fault);
  }
}

} // namespace
} // namespace ingot::test
