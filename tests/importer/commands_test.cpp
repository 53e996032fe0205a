// `--model FILE.pt2` in the tools.

#include "tests/support/expectations.h"
#include "tests/support/fixture.h"
#include "tests/tools/tool.h"
#include "training/checkpoint/safetensors.h"

#include <filesystem>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const std::string kLm = " --model lm_dropout.pt2 --eval-model lm.pt2";
const std::string kText = " --data lm_data.safetensors";
const std::string kCnn = " --model cnn.pt2 --eval-model cnn_eval.pt2";
const std::string kImages = " --data cnn_data.safetensors";

class ArchiveCommands : public ToolTest {
protected:
  ArchiveCommands() { fs::copy("fixtures/pt2", folder.path()); }

  Numbers resultOf(const std::string& arguments) const {
    return parseNumbers(succeed(arguments + " --json").out);
  }
};

TEST_F(ArchiveCommands, EvalGivesPyTorchsMeanOverSamplesThatFillNoLastBatch) {
  const Fixture reference("pt2/reference");
  for (const auto& [flags, name] :
       {std::pair{kLm + kText, "lm/mean"}, {kCnn + kImages, "cnn/mean"}}) {
    const Numbers result = resultOf("eval --batch 4" + flags);
    EXPECT_EQ(result.at("tokens"), 42);
    EXPECT_NEAR(result.at("loss") / reference.read<double>(name).at(0), 1,
                tolerance(f32, {.roundings = 100, .terms = 144}))
        << name;
  }
}

TEST_F(ArchiveCommands, TrainResumesAndAProgramRunsWithTheSameBits) {
  const std::string flags = kText + " --lr 0.03 --schedule constant --warmup 0";
  const Numbers whole = resultOf("train --steps 20 --log whole.jsonl" + kLm + flags);
  EXPECT_LT(whole.at("val_loss"), readWholeLog("whole.jsonl").front().at("val_loss") / 2);

  succeed("train --steps 8 --out run --log parts.jsonl" + kLm + flags);
  // The checkpoint knows its archives.
  EXPECT_EQ(
      resultOf("train --steps 20 --out run --resume --log parts.jsonl" + kText).at("val_loss"),
      whole.at("val_loss"));
  expectRefused("train --steps 30 --out run --resume --model lm.pt2" + kText, "lm.pt2");

  succeed("compile -o step.ingot" + kLm);
  expectRefused("ingot-run step.ingot" + flags, "add --weights 'lm_dropout.pt2'");
  succeed("ingot-run step.ingot --weights lm_dropout.pt2 --steps 20 --log run.jsonl" + flags);
  EXPECT_EQ(readResults("run.jsonl"), readResults("whole.jsonl"));
}

TEST_F(ArchiveCommands, OneConfigTrainsEvaluatesAndExports) {
  folder.write("run.toml", "model = 'cnn.pt2'\neval_model = 'cnn_eval.pt2'\nbatch = 4\nsteps = 5\n"
                           "data = 'cnn_data.safetensors'\nout = 'run'\noptimizer = 'sgd'");
  succeed("train --config run.toml");
  const double loss = resultOf("eval --config run.toml").at("loss");
  EXPECT_NE(loss, resultOf("eval" + kCnn + kImages).at("loss"));
  EXPECT_EQ(resultOf("eval --weights run" + kImages).at("loss"), loss);
  EXPECT_EQ(resultOf("plan --config run.toml").at("parameters"), 95);

  succeed("export --config run.toml -o trained.safetensors");
  succeed("export --weights run -o trained");
  EXPECT_EQ(folder.read("trained/model.safetensors"), folder.read("trained.safetensors"));
  EXPECT_EQ(Fixture(folder / "trained.safetensors").read<int64_t>("norm.num_batches_tracked"),
            std::vector<int64_t>{6});
  EXPECT_EQ(resultOf("eval --weights trained.safetensors" + kCnn + kImages).at("loss"), loss);
  succeed("export --weights run -o trained.safetensors --precision bf16");
  EXPECT_EQ(Safetensors(folder / "trained.safetensors").tensors().at("conv.weight").type, "BF16");

  expectRefused("export --weights run -o cnn_data.safetensors", "cnn_data.safetensors");
  expectRefused("export --weights run -o trained.pt", "safetensors");
  expectRefused("export --weights run --model lm.pt2 -o other", "another state dict");
  expectRefused("export --weights run --adapter -o other", "--adapter does not apply");
  expectRefused("generate --weights run", "reads no text");
  expectRefused("eval --weights run --model gpt-tiny" + kImages, "is of a PyTorch module");
  fs::copy("fixtures/pt2/lm.pt2", folder / "cnn.pt2", fs::copy_options::overwrite_existing);
  expectRefused("eval --weights run" + kImages, "'cnn.pt2', which has changed");
}

TEST_F(ArchiveCommands, AModuleThatCannotBeEvaluatedTrainsOnAllItsData) {
  const std::string flags = " --model noisy.pt2 --data views_data.safetensors";
  const Outcome outcome = succeed("train --json --steps 2 --out run" + flags);
  EXPECT_THAT(outcome.err, HasSubstr("nothing is held out"));
  EXPECT_FALSE(parseNumbers(outcome.out).contains("val_loss"));
  expectRefused("train --val-fraction 0.5" + flags, "--val-fraction does not apply");
  expectRefused("eval" + flags, "--eval-model");
  EXPECT_EQ(resultOf("eval --eval-model noisy_eval.pt2 --weights run" + flags).at("tokens"), 42);
  // Only an evaluation of the last weights can show that they have diverged.
  EXPECT_EQ(run("train --steps 1 --optimizer sgd --lr 1e30 --warmup 0 --out bad" + flags).status,
            1);
}

TEST_F(ArchiveCommands, AResumeRefusesAnExportThatComputesSomethingElse) {
  const std::string train = "train --model noisy.pt2 --data views_data.safetensors --out run";
  succeed(train + " --steps 1");
  fs::rename(folder / "noisy_eval.pt2", folder / "noisy.pt2");
  const Outcome outcome = run(train + " --steps 2 --resume");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("'exported_graph'"));
}

TEST_F(ArchiveCommands, DataIsCheckedAndTakenAsItIs) {
  const auto write = [&](const std::vector<int64_t>& values) {
    const Shape shape = {std::ssize(values) / 6, 6};
    const std::vector<HeaderEntry> entries = {{"ids", "I64", shape, 8},
                                              {"labels", "I64", shape, 8}};
    const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * 8);
    folder.write("a.safetensors", safetensorsHeader(entries, {}) + bytes + bytes);
  };
  const std::string train = "train --steps 2 --model indices.pt2 --data ";
  std::vector<int64_t> values(48);
  std::ranges::generate(values, [next = 0]() mutable { return next++ % 7; });
  // These inputs have the names of a language model's, and are too few to hold a batch out.
  write(values);
  EXPECT_THAT(succeed(train + "a.safetensors").err, HasSubstr("less than a batch"));
  values[9] = int64_t{1} << 32;
  write(values);
  const Outcome outcome = run(train + "a.safetensors");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("too large for i32"));
  expectRefused(train + "text.txt", "reads no text");
  expectRefused(train + "missing.safetensors", "missing.safetensors");
  expectRefused(train + "views_data.safetensors", "lacks the tensor 'ids'");
  succeed("train --steps 1 --data random" + kLm);
}

TEST_F(ArchiveCommands, RefuseFlagsThatDoNotApply) {
  for (const std::string flag :
       {"--batch 8", "--seq 4", "--set layers=1", "--lora 4", "--documents", "--from-scratch",
        "--tokenizer bytes", "--sample 3"})
    expectRefused(fmt::format("train {}{}{}", flag, kLm, kText), flag.substr(0, flag.find(' ')));
  expectRefused("plan --frozen nf4" + kCnn, "--frozen nf4 does not apply");
  expectRefused("plan --eval-model lm.pt2", "--eval-model needs --model");
  expectRefused("plan --model missing.pt2", "missing.pt2");
  expectRefused("plan --model text.txt", "torch.export.save");
  expectRefused("plan --ranks 2 --tensor-parallel 2" + kCnn, "--tensor-parallel does not apply");
  expectRefused("generate --weights lm.pt2", "reads no text");
  expectRefused("chat --model lm.pt2", "reads no text");
  expectRefused("tokenize --model lm.pt2 --data text.txt", "reads no text");
  expectRefused("eval --weights cnn.pt2" + kLm + kText, "does not fit");
}

} // namespace
} // namespace ingot::test
