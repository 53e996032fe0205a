// Whatever the command line can do, a C++ program can, with the same results.

#include "tests/runtime/refusal.h"
#include "tests/tools/tool.h"

#include <ingot/ingot.h>
#include <ingot/models/commands.h>

namespace ingot::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

const models::ModelChoice kTiny = {
    .settings = {"layers=1", "heads=2", "width=16"}, .seq = 8, .batch = 4};

class Library : public ToolTest {
protected:
  Library() {
    setNoteHandler([this](std::string_view note) { notes.emplace_back(note); });
  }
  ~Library() override { setNoteHandler({}); }

  RunOptions onText() const { return {.data = {{folder / "text.txt"}}}; }

  std::vector<std::string> notes;
};

TEST_F(Library, ARunHasTheBitsOfIngotRunAndEitherResumesTheOther) {
  succeed("compile -o step.ingot --accumulate 2" + kTinyModel);
  const std::string tool = "ingot-run step.ingot --data text.txt ";
  succeed(tool + "--steps 6 --lr 0.01 --beta2 0.9 --eval-every 2 --out whole --log whole.jsonl");

  const auto runUntil = [&](RunOptions options, int64_t last) {
    options.out = folder / "parts";
    options.log = folder / "parts.jsonl";
    options.resume = true;
    ingot::Run run(options);
    Trainer trainer = run.start(Program::load(folder / "step.ingot"));
    run.options().train.shouldStop = [&] { return trainer.stepsRun() == last; };
    EXPECT_TRUE(run.train(trainer).stopped);
  };
  RunOptions first = onText();
  first.train = {.steps = 6, .evalEvery = 2};
  first.learningRate = 0.01;
  first.set("--beta2", "0.9");
  runUntil(first, 2);
  runUntil(onText(), 4);
  EXPECT_THAT(notes, Contains(HasSubstr("after step 2")));
  succeed(tool + "--out parts --log parts.jsonl --resume");
  EXPECT_EQ(readResults("parts.jsonl"), readResults("whole.jsonl"));
  EXPECT_EQ(readTensors("parts"), readTensors("whole"));
}

TEST_F(Library, TrainsEvaluatesGeneratesAndExportsAModel) {
  const std::string printed = succeed("train --json --data text.txt --steps 100 --lr 0.01 "
                                      "--precision bf16" +
                                      kTinyModel)
                                  .out;
  RunOptions options = onText();
  options.compile.precision = bf16;
  options.train.steps = 100;
  options.learningRate = 0.01;
  options.out = folder / "run";
  options.sample = {.tokens = 5, .temperature = 0};
  options.prompt = "abc";
  models::ModelRun run(kTiny, options);
  Trainer trainer = run.start();
  EXPECT_EQ(run.train(trainer).validation->loss, parseNumbers(printed).at("val_loss"));
  EXPECT_EQ(run.sample(trainer), "abcdefgh");

  RunOptions trained = onText();
  trained.weights = options.out;
  EXPECT_EQ(models::evaluate({}, trained).loss,
            parseNumbers(succeed("eval --json --data text.txt --weights run --precision bf16").out)
                .at("loss"));
  trained.sample = {.tokens = 5, .temperature = 0};
  trained.prompt = "abc";
  EXPECT_EQ(models::generate({}, trained), "abcdefgh");
  models::exportModel({}, trained, folder / "model");
  EXPECT_EQ(succeed("generate --model model --prompt abc --tokens 5 --temperature 0").out,
            "abcdefgh\n");
}

TEST_F(Library, ARunProtectsItsFilesAsTheToolsDo) {
  RunOptions options = onText();
  options.log = folder / "text.txt";
  EXPECT_REFUSED("would overwrite what --data names", ingot::Run{options});
  succeed("train --data text.txt --steps 1 --out run" + kTinyModel);
  EXPECT_REFUSED("add --resume", ingot::Run({.out = folder / "run"}));
}

TEST(OptionTable, AnOptionIsGivenByItsNameOrByItsMember) {
  RunOptions options = {.train = {.steps = 7}};
  options.set("--eval-every", "0");
  options.set("--memory-budget", "2GiB");
  EXPECT_EQ(options.compile.memoryBudget, 2_GiB);
  options.inherit({{"run.steps", "9"}, {"run.eval-every", "3"}, {"run.keep", "1"}},
                  Recorded::inCheckpoint);
  EXPECT_EQ(options.recorded(Recorded::inCheckpoint),
            (Metadata{{"run.steps", "7"}, {"run.eval-every", "0"}, {"run.keep", "1"}}));
  EXPECT_REFUSED("unknown option '--stpes'", options.set("--stpes", "1"));
  EXPECT_REFUSED("--zero '4' must be", options.set("--zero", "4"));
}

TEST_F(Library, EveryOptionOfTheTableIsInTheHelpAndInConfigurationFiles) {
  const std::string help =
      succeed("train --help").out + succeed("generate --help").out + succeed("plan --help").out;
  RunOptions options;
  for (const Option& option : options.table()) {
    EXPECT_THAT(help, HasSubstr("\n  " + option.name + " "));
    EXPECT_THAT(help, HasSubstr("\n" + option.group + ":\n"));
    folder.write("run.toml", option.name.substr(2) + " = []");
    EXPECT_THAT(run("ingot-run --config run.toml").err, testing::Not(HasSubstr("unknown key")));
  }
  for (const char* term : {"FSDP", "gradient checkpointing", "learning rate", "LoRA", "gpt2"})
    EXPECT_THAT(help, HasSubstr(term));
}

} // namespace
} // namespace ingot::test
