// What the tools choose when the flags leave a choice.

#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

using Defaults = ToolTest;

TEST_F(Defaults, EvalTakesTheValidationDataOfAConfiguration) {
  folder.write("held.txt", std::string(100, 'a'));
  folder.write("run.toml", "data = 'text.txt'\nval_data = 'held.txt'\nsteps = 1\nout = 'run'");
  const std::string flags = " --json --config run.toml" + kTinyModel;
  const Numbers trained = parseNumbers(succeed("train" + flags).out);
  EXPECT_EQ(parseNumbers(succeed("eval" + flags).out).at("loss"), trained.at("val_loss"));
  EXPECT_EQ(parseNumbers(succeed("eval --data text.txt" + flags).out).at("tokens"), 249 * 8);
}

TEST_F(Defaults, TheSplitLeavesASmallLastFileToLearn) {
  folder.write("small.txt", std::string(200, 'z'));
  const std::string train = "train --lr 0.03" + kTinyModel;
  const std::string data = " --data text.txt small.txt";
  EXPECT_THAT(succeed(train + data + " --steps 100 --out run").err,
              HasSubstr("the end of 'text.txt'"));
  EXPECT_LT(parseNumbers(succeed("eval --json --weights run --data small.txt").out).at("loss"), 1);
  succeed(train + data + " --steps 101 --out run --resume");

  EXPECT_THAT(succeed(train + " --data text.txt text.txt --steps 1").err,
              Not(HasSubstr("the end of")));
}

TEST_F(Defaults, ARunThatHeldASmallLastFileOutGoesOn) {
  const std::string text = folder.read("text.txt");
  folder.write("small.txt", std::string(200, 'z'));
  // Joined text has the fingerprint that its parts had in the order that they were named in.
  folder.write("joined.txt", text + folder.read("small.txt"));
  succeed("train --data joined.txt --steps 1 --out run" + kTinyModel);
  EXPECT_THAT(succeed("train --data text.txt small.txt --steps 2 --out run --resume").err,
              HasSubstr("keep their order"));
}

TEST_F(Defaults, ARunKeepsItsChatTemplateWhenItsTokenizerIsNamedAgain) {
  fs::copy("fixtures/pretrained/gpt2", folder / "base");
  const auto templateWith = [](const std::string& end) {
    return "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}" + end +
           "{% endfor %}{{ 'a:' if add_generation_prompt }}";
  };
  folder.write("base/chat_template.jinja", templateWith("!"));
  folder.write("own.jinja", templateWith(";"));
  const std::string train = "train --tokenizer base --data text.txt --val-fraction 0 --out run";
  succeed(train + " --chat-template own.jinja --steps 1" + kTinyModel);
  succeed(train + " --resume --steps 2");
  succeed("export --weights run --tokenizer base -o kept");
  EXPECT_EQ(folder.read("kept/chat_template.jinja"), templateWith(";"));
  succeed("export --weights run --chat-template base/chat_template.jinja -o replaced");
  EXPECT_EQ(folder.read("replaced/chat_template.jinja"), templateWith("!"));
}

TEST_F(Defaults, AnAdapterBringsItsTokenizerToAModelWithoutOne) {
  fs::copy("fixtures/pretrained/gpt2", folder / "base");
  fs::copy("fixtures/peft/gpt2", folder / "adapter");
  const std::string generate = "generate --model base --weights adapter --prompt abc --tokens 3";
  const std::string text = succeed(generate).out;
  fs::rename(folder / "base/tokenizer.json", folder / "tokenizer.json");
  expectRefused(generate, "tokenizer");
  fs::rename(folder / "tokenizer.json", folder / "adapter/tokenizer.json");
  EXPECT_EQ(succeed(generate).out, text);
}

} // namespace
} // namespace ingot::test
