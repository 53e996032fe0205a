// `ingot chat`, `generate --chat` and `--chat-template`, on a model that has learnt one chat.

#include "tests/tools/tool.h"

#include <fcntl.h>
#include <ingot/tokenizer.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <sstream>

namespace ingot::test {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;

/// It drops what a past reply has before a '|', as others drop its reasoning.
const std::string kTemplate =
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content.split('|')[-1] }};\n{% endfor %}"
    "{{ 'a:' if add_generation_prompt }}";

class Chatting : public ToolTest {
protected:
  Chatting() { folder.write("chat.jinja", kTemplate); }

  std::vector<Json> turns(const std::string& messages, const std::string& flags = "") const {
    folder.write("messages.txt", messages);
    std::istringstream lines(succeed(kChat + flags + " --json < messages.txt").out);
    std::vector<Json> replies;
    for (std::string line; std::getline(lines, line);)
      replies.push_back(Json::parse(line));
    return replies;
  }

  const std::string kChat = "chat --weights run --temperature 0";
};

TEST_F(Chatting, AModelRepliesTurnByTurnFromItsCache) {
  std::string text;
  for (int i = 0; i < 100; ++i)
    text += "u:hi;\na:x|yo;\n";
  folder.write("chat.txt", text);
  succeed("train --tokenizer bytes --chat-template chat.jinja --data chat.txt --val-fraction 0 "
          "--set layers=1 --set heads=2 --set width=32 --seq 48 --batch 4 --steps 200 --lr 0.01 "
          "--out run");
  folder.write("messages.txt", "hi\n\nhi\r\n");
  EXPECT_EQ(succeed(kChat + " < messages.txt").out, "x|yo\nx|yo\n");
  EXPECT_EQ(succeed("generate --weights run --temperature 0 --chat --prompt hi").out, "x|yo\n");

  const std::vector<Json> replies = turns("hi\nhi\nhi\nhi\nhi\n");
  ASSERT_EQ(replies.size(), 5);
  // The cache holds "u:hi;\na:x|yo", and the next prompt is "u:hi;\na:yo;\nu:hi;\na:".
  EXPECT_EQ(replies[0]["computed_tokens"], 12);
  EXPECT_EQ(replies[1]["prompt_tokens"], 20);
  EXPECT_EQ(replies[1]["computed_tokens"], 12 + replies[1]["reply_tokens"].get<int>() - 1);
  // The fourth prompt would have 44 of the context's 48 tokens.
  EXPECT_EQ(replies[2]["forgotten"], 0);
  EXPECT_EQ(replies[3]["forgotten"], 4);
  EXPECT_EQ(replies[3]["prompt_tokens"], 20);
  EXPECT_THAT(succeed(kChat + " < messages.txt").err, HasSubstr("the 4 oldest messages"));

  EXPECT_EQ(turns("h\\\ni\n", " --system be").at(0)["prompt_tokens"], 15);
  EXPECT_EQ(turns("hi\n", " --tokens 2").at(0)["end"], "tokens");
  EXPECT_EQ(turns(std::string(41, 'h')).at(0)["end"], "context");
  folder.write("long.txt", std::string(50, 'h'));
  expectRefused(kChat + " < long.txt", "no room for a reply in a context of 48");

  succeed("export --weights run -o out");
  EXPECT_EQ(folder.read("out/chat_template.jinja"), kTemplate);
  EXPECT_EQ(succeed("generate --model out --temperature 0 --chat --prompt hi").out, "x|yo\n");
}

TEST_F(Chatting, AnAdapterBringsTheTemplateThatItWasTrainedWith) {
  std::filesystem::copy("fixtures/pretrained/gpt2", folder / "base");
  succeed("train --model base --lora 2 --chat-template chat.jinja --data text.txt --seq 16 "
          "--batch 2 --steps 1 --out run");
  succeed("export --weights run --adapter -o adapter");
  folder.write("messages.txt", "hi");
  const std::string flags = " --temperature 0 --tokens 3 < messages.txt";
  EXPECT_EQ(succeed("chat --model base --weights adapter" + flags).out,
            succeed("chat --weights run" + flags).out);
}

TEST_F(Chatting, ATerminalGoesOnAfterAMessageThatIsRefused) {
  std::filesystem::copy("fixtures/pretrained/gpt2", folder / "base");
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  // The last byte is Ctrl-D.
  const std::string typed = std::string(200, '?') + "\nhi\n\4";
  ASSERT_EQ(write(terminal, typed.data(), typed.size()), std::ssize(typed));
  const Outcome outcome =
      succeed("chat --model base --chat-template chat.jinja --tokens 2 --json < " +
              std::string(ptsname(terminal)));
  close(terminal);
  EXPECT_THAT(outcome.err, HasSubstr("> ingot: warning: with the template's text"));
  EXPECT_EQ(Json::parse(outcome.out).at("forgotten"), 0);
}

TEST_F(Chatting, MistakesAreRefusedBeforeAnyWork) {
  std::filesystem::copy("fixtures/pretrained/gpt2", folder / "base");
  expectRefused("chat --model base < /dev/null", "--chat-template FILE");
  expectRefused("generate --model base --chat-template chat.jinja --chat", "--prompt");
  expectRefused("generate --model base --system a", "--system needs --chat");
  expectRefused("train --data text.txt --chat-template chat.jinja", "needs a tokenizer");
  folder.write("bad.jinja", "\n{% include 'a' %}");
  expectRefused("chat --model base --chat-template bad.jinja < /dev/null",
                "'bad.jinja': cannot use the chat template: line 2");
}

TEST_F(Chatting, AnExportNamesNoClassThatWouldTokenizeOtherwise) {
  std::filesystem::create_directory(folder / "words");
  std::filesystem::copy("fixtures/sentencepiece.json", folder / "words/tokenizer.json");
  folder.write("words/config.json", R"({"model_type": "mistral"})");
  folder.write("words/tokenizer_config.json",
               R"({"tokenizer_class": "LlamaTokenizer", "legacy": true})");
  succeed("train --model llama-tiny --tokenizer words --data text.txt --steps 1 --out run" +
          kTinyModel + " --set kv_heads=1");
  succeed("export --weights run -o out");
  EXPECT_EQ(Tokenizer::load(folder / "out").encode("a</s>b"),
            Tokenizer::load(folder / "words").encode("a</s>b"));
  EXPECT_THAT(folder.read("out/tokenizer_config.json"), HasSubstr("PreTrainedTokenizerFast"));
}

} // namespace
} // namespace ingot::test
