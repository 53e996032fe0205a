// The spellings of a chat, and where its template comes from.

#include "tests/chat/formats.h"
#include "training/chat/chat_encoder.h"

#include <ingot/warnings.h>

namespace ingot::test {
namespace {

class ChatRecords : public ChatTest {
protected:
  std::string render(const char* record) const { return format.render(record); }

  const ChatFormat format = formatOf(kToolTemplate);
};

const char* const kWithTools = R"({
    "tools": [{"type": "function", "function": {"name": "add", "about": "Sums"}}],
    "messages": [
      {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Sum?"},
      {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": {"b": 1}}}]},
      {"role": "tool", "content": "1"}, {"role": "assistant", "content": "One."}]})";

TEST_F(ChatRecords, ShareGptsSpellingIsRead) {
  EXPECT_EQ(render(R"({"system": "Be brief.", "tools": "[{\"name\": \"add\", \"about\": \"Sums\"}]",
      "conversations": [{"from": "human", "value": "Sum?"},
        {"from": "function_call", "value": "{\"name\": \"add\", \"arguments\": {\"b\": 1}}"},
        {"from": "observation", "value": "1"}, {"from": "gpt", "value": "One."}]})"),
            render(kWithTools));
}

TEST_F(ChatRecords, AlpacasSpellingIsRead) {
  EXPECT_EQ(render(R"({"instruction": "Add", "input": "1, 2", "output": "3", "system": "S",
                       "history": [["Hi", "Ho"]]})"),
            "<|system|>S<|end|><|user|>Hi<|end|><|assistant|>Ho<|end|><|user|>Add\n1, 2<|end|>"
            "<|assistant|><think></think>3<|end|>");
  EXPECT_EQ(render(R"({"instruction": "A", "input": "", "output": "B", "history": null})"),
            format.render(exchange({"A", "B"}).dump()));
}

TEST_F(ChatRecords, NullsAndJsonTextOfATableChangeNothing) {
  EXPECT_EQ(render(R"({"chat_template_kwargs": {"opens_thought": null}, "prompt": null,
      "tools": [{"type": "function", "function": {"name": "add", "about": "Sums", "more": null}}],
      "messages": [
        {"role": "system", "content": "Be brief.", "tool_calls": null},
        {"role": "user", "content": "Sum?", "tool_calls": null},
        {"role": "assistant", "content": null,
         "tool_calls": [{"id": null, "function": {"name": "add", "arguments": {"b": 1, "c": null}}}]},
        {"role": "tool", "content": "1", "tool_calls": []},
        {"role": "assistant", "content": "One.", "tool_calls": null}]})"),
            render(kWithTools));
  Json asText = Json::parse(kWithTools);
  Json& arguments = asText["messages"][2]["tool_calls"][0]["function"]["arguments"];
  arguments = arguments.dump();
  asText["tools"] = asText["tools"].dump();
  EXPECT_EQ(format.render(asText.dump()), render(kWithTools));
  // A null that is meant stays.
  arguments = {{"b", nullptr}};
  EXPECT_THAT(format.render(asText.dump()), testing::HasSubstr(R"(add{"b": null})"));
}

TEST_F(ChatRecords, ATemplateGetsTheFormThatItTakes) {
  const char* parts = R"({"messages": [{"role": "user", "content": [
      {"type": "text", "text": "a "}, {"type": "text", "text": "b", "image": null}]}]})";
  const std::string eachPart = "{% for p in messages[0].content %}{{ p.text | trim }}{% endfor %}";
  EXPECT_EQ(formatOf("{{ messages[0].content }}").render(parts), "a b");
  EXPECT_EQ(formatOf(eachPart).render(parts), "ab");
  EXPECT_REFUSED("give a list of parts", formatOf(eachPart).render(exchange({"a"}).dump()));
  EXPECT_EQ(
      formatOf("{% for m in messages if m.content is none %}"
               "{{ '=' + m.tool_calls[0].function.arguments }}{% else %}{{ 1 / 0 }}{% endfor %}")
          .render(kWithTools),
      R"(={"b": 1})");
}

TEST_F(ChatRecords, ABadOneIsRefusedWithItsCause) {
  const auto encode = [&](const std::string& second) {
    return format.encode(R"({"messages": [{"role": "user", "content": "a"}, )" + second + "]}");
  };
  EXPECT_REFUSED("in message 2 of \"messages\", the role 'bot' is not one of system",
                 encode(R"({"role": "bot", "content": "b"})"));
  EXPECT_REFUSED("\"role\" must be a string, not null", encode(R"({"content": "b"})"));
  EXPECT_REFUSED("no \"content\"", encode(R"({"role": "assistant", "text": "b"})"));
  EXPECT_REFUSED("not number", encode(R"({"role": "assistant", "content": 4})"));
  EXPECT_REFUSED("type 'image'",
                 encode(R"({"role": "assistant", "content": [{"type": "image"}]})"));
  EXPECT_REFUSED("\"name\" of a tool call", encode(R"({"role": "assistant", "tool_calls": [{}]})"));
  EXPECT_REFUSED("no message of the assistant", encode(R"({"role": "user", "content": "b"})"));
  EXPECT_REFUSED("a list of objects", encode("\"b\""));
  EXPECT_REFUSED("has no messages", format.encode(R"({"messages": []})"));
  EXPECT_REFUSED("both lists", format.encode(R"({"prompt": "a", "completion": []})"));
  EXPECT_REFUSED("\"output\" must be", format.encode(R"({"instruction": "a", "output": null})"));
}

TEST_F(ChatRecords, AreToldFromPlainDocumentsAsTrlDoes) {
  for (const char* chat :
       {R"({"messages": [{}], "text": "a", "prompt": "b"})", R"({"conversations": []})",
        R"({"instruction": "a", "output": "b"})", R"({"prompt": [], "completion": []})"})
    EXPECT_TRUE(isChat(Json::parse(chat))) << chat;
  for (const char* document : {R"({"prompt": "a", "completion": "b", "messages": [{}]})",
                               R"({"instruction": "a", "output": "b", "text": "c"})",
                               R"({"text": "a", "messages": 3})", R"({"messages": null})"})
    EXPECT_FALSE(isChat(Json::parse(document))) << document;
}

TEST_F(ChatRecords, ATemplateWithoutToolsIsWarnedOfOnce) {
  Texts warnings;
  setWarningHandler([&](std::string_view message) { warnings.emplace_back(message); });
  const ChatFormat plain = formatOf("{% for m in messages %}{{ m.content }}<|end|>{% endfor %}");
  plain.encode(kWithTools);
  plain.encode(kWithTools);
  format.encode(kWithTools);
  setWarningHandler({});
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("leaves out tool calls"),
                                             testing::HasSubstr("leaves out the chats' tools")));
}

TEST_F(ChatRecords, WhatElseATemplateLeavesOutIsWarnedOf) {
  Texts warnings;
  setWarningHandler([&](std::string_view message) { warnings.emplace_back(message); });
  formatOf("{% for m in messages if m.role != 'system' %}{{ m.role }}: {{ m.tool_calls or "
           "m.content }}\n{% endfor %}{{ 'assistant: ' if add_generation_prompt }}")
      .encode(R"({"system": "S", "messages": [{"role": "user", "content": "Sum?"},
          {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm",
           "tool_calls": [{"function": {"name": "add"}}]}]})");
  setWarningHandler({});
  using testing::HasSubstr;
  EXPECT_THAT(warnings,
              testing::ElementsAre(HasSubstr("the role 'system'"), HasSubstr("text of replies"),
                                   HasSubstr("reasoning_content"), HasSubstr("learn to stop")));
}

TEST_F(ChatRecords, RepliesThatAreMarkedAsBadAreNotLearnt) {
  Json record = exchange({"a", "bad", "c", "good"});
  record["messages"][1]["weight"] = 0;
  EXPECT_THAT(learnt(kPlainTemplate, record), testing::ElementsAre("good<|end|>"));
  record["messages"][3]["weight"] = 0;
  EXPECT_REFUSED("with a weight of 1", learnt(kPlainTemplate, record));
  record["messages"][3]["weight"] = 0.5;
  EXPECT_REFUSED("must be 0 or 1", learnt(kPlainTemplate, record));

  const Json turns = exchange({"a", "b"})["messages"];
  Json pair = {
      {"system", "S"}, {"prompt", turns}, {"completion", exchange({"c", "d"})["messages"]}};
  EXPECT_THAT(learnt(kPlainTemplate, pair), testing::ElementsAre("d<|end|>"));
  pair["label"] = false;
  EXPECT_REFUSED("undesirable", learnt(kPlainTemplate, pair));

  Json call = Json::parse(kWithTools);
  call["messages"][2]["tool_calls"][0]["function"]["arguments"] = R"({"b": 1)";
  EXPECT_REFUSED("is text that is not JSON", format.encode(call.dump()));
}

TEST_F(ChatRecords, TheTemplateComesFromTheTokenizersFiles) {
  const std::string plain = exchange({"a"}).dump();
  EXPECT_REFUSED("--chat-template FILE", ChatFormat(tokenizer));
  const Json settings = Json::parse(R"({"bos_token": {"content": "<|user|>"}, "chat_template": [
      {"name": "default", "template": "{{ bos_token }}1"}, {"name": "tool_use", "template": "2"}]})");
  const ChatFormat named(load("tokenizer.json", settings));
  EXPECT_EQ(named.render(plain), "<|user|>1");
  EXPECT_EQ(named.render(kWithTools), "2");
  folder.write("chat_template.jinja", "3");
  const Tokenizer own = load("tokenizer.json", settings);
  EXPECT_EQ(ChatFormat(own).render(kWithTools), "3");

  Metadata stored;
  own.withChatTemplate(kPlainTemplate).storeIn(stored);
  const Tokenizer restored = Tokenizer::storedIn(stored).value();
  EXPECT_EQ(ChatFormat(restored).render(plain), "<|user|>\na<|end|>\n");
  EXPECT_THAT(restored.files().at("tokenizer_config.json"),
              Not(testing::HasSubstr("chat_template")));
  EXPECT_EQ(restored.decode(restored.stops()), "<|endoftext|><|end|>");
  EXPECT_EQ(restored.fingerprint(), own.fingerprint());
}

} // namespace
} // namespace ingot::test
