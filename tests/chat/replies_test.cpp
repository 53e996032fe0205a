// What is learnt of a chat, and which of its tokens are special.

#include "tests/chat/formats.h"

#include <thread>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using Replies = ChatTest;

const Json kChat = exchange({"One?", "Two.", "Three?", "Four."});
const Json kCalls = Json::parse(R"({"tools": [{"name": "add"}], "messages": [
    {"role": "user", "content": "Sum?"},
    {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": {"b": 1, "a": 2}}}]},
    {"role": "tool", "content": "3"},
    {"role": "assistant", "content": "<think>Easy.</think>It is 3."},
    {"role": "user", "content": "Sure?"},
    {"role": "assistant", "content": "<think>Yes.</think>Quite."}]})");

TEST_F(Replies, RunFromThePromptThroughTheEndOfTurn) {
  const ChatFormat format = formatOf(kPlainTemplate);
  const EncodedChat chat = format.encode(kChat.dump());
  EXPECT_EQ(chat.ids, tokenizer.encode(format.render(kChat.dump())));
  EXPECT_THAT(learntOf(chat), ElementsAre("Two.<|end|>", "Four.<|end|>"));
  EXPECT_EQ(format.prompt(exchange({"One?"}).dump()),
            std::vector(chat.ids.begin(), chat.ids.begin() + chat.learnt[0].begin));
  // A prompt that the template always adds is no part of a turn.
  EXPECT_EQ(
      learnt("{% for m in messages %}<|system|>{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
             "<|system|>assistant:",
             kChat),
      learntOf(chat));
  // The end of text that closes a whole chat is none either.
  EXPECT_EQ(learnt(kPlainTemplate + "{{ '' if add_generation_prompt else eos_token }}", kChat),
            learntOf(chat));
}

TEST_F(Replies, GenerationTagsWin) {
  EXPECT_THAT(
      learnt("{% for m in messages %}<|user|>{% if m.role == 'user' %}{{ m.content }}"
             "{% else %}{% generation %}<think>{{ m.content }}{% endgeneration %}{% endif %}"
             "<|end|>{% endfor %}",
             kChat),
      ElementsAre("<think>Two.", "<think>Four."));
  EXPECT_REFUSED("nothing of the assistant's",
                 learnt("{% generation %}{% endgeneration %}", kChat));
}

TEST_F(Replies, AreFoundWhereTheTemplateRewritesEarlierTurns) {
  const std::string call = R"(<tool_call>add{"b": 1, "a": 2}</tool_call><|end|>)";
  EXPECT_THAT(learnt(kToolTemplate, kCalls),
              ElementsAre(call, "It is 3.<|end|>", "<think>Yes.</think>Quite.<|end|>"));
  Json opened = kCalls;
  opened["chat_template_kwargs"] = {{"opens_thought", true}};
  EXPECT_THAT(learnt(kToolTemplate, opened),
              ElementsAre(call, "It is 3.<|end|>", "Yes.</think>Quite.<|end|>"));
}

TEST_F(Replies, IncludeTextThatFollowsAToolsResultButNotTheRepeatedName) {
  Json record = kCalls;
  record["messages"][1]["content"] = "Wait.";
  EXPECT_THAT(
      learnt("{% for m in messages %}<|{{ m.role }}|>{% if m.tool_calls %}"
             "{{ m.tool_calls[0].function.name }}{% elif m.role == 'tool' %}"
             "{{ loop.previtem.tool_calls[0].function.name }}={{ m.content }}<|tool|>"
             "{{ loop.previtem.content }}{% else %}{{ m.content.split('>')[-1] }}{% endif %}<|end|>"
             "{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}",
             record),
      ElementsAre("add<|end|>", "Wait.<|end|>", "It is 3.<|end|>", "Quite.<|end|>"));
}

TEST_F(Replies, AreFoundAmongEmptyRepeatedAndUnpromptedMessages) {
  EXPECT_THAT(learnt(kPlainTemplate, exchange({"", "a", "a", "", "", "a", "a"})),
              ElementsAre("a<|end|>", "<|end|>", "a<|end|>"));
  Json greeting = exchange({"", "Hello.", "Hi.", "Well?"});
  greeting["messages"].erase(0);
  for (const std::string check : {"", "{{ messages[0].role[:0] }}"})
    EXPECT_THAT(learnt(check + kPlainTemplate, greeting),
                ElementsAre("Hello.<|end|>", "Well?<|end|>"));
}

TEST_F(Replies, EndWithTheNextTurnsTokenOrWithTextWhereNoTokenEndsThem) {
  tokenizer = load("tokenizer.json", {{"eos_token", "<|user|>"}});
  EXPECT_THAT(learnt("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
                     "{{ '<|assistant|>' if add_generation_prompt }}",
                     kChat),
              ElementsAre("Two.<|user|>", "Four."));
  // The turns' numbers show only in the whole history.
  EXPECT_THAT(learnt("{% for m in messages %}{{ loop.index }}:{{ m.content }}\n{% endfor %}"
                     "{{ (messages | length + 1) ~ ':' if add_generation_prompt }}",
                     kChat),
              ElementsAre("Two.\n", "Four.\n"));
}

TEST_F(Replies, ThatCannotBeToldAreRefused) {
  const std::string turns = "<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}";
  const std::string prompt = "{{ '<|assistant|>' if add_generation_prompt }}";
  EXPECT_REFUSED("message 2", learnt("{% for m in messages | reverse %}" + turns + prompt, kChat));
  EXPECT_REFUSED("{% generation %}", learnt("{% for m in messages %}" + turns +
                                                "{{ '<|tool|>' if add_generation_prompt }}",
                                            kChat));
}

TEST_F(Replies, OfAPromptAreNotLearnt) {
  const Json& all = kChat["messages"];
  const Json record = {{"prompt", {all[0], all[1], all[2]}}, {"completion", Json::array({all[3]})}};
  EXPECT_THAT(learnt(kPlainTemplate, record), ElementsAre("Four.<|end|>"));
  EXPECT_THAT(
      learnt("{% for m in messages %}<|end|>{% if m.role == 'user' %}{{ m.content }}{% else %}"
             "{% generation %}{{ m.content }}{% endgeneration %}{% endif %}{% endfor %}",
             record),
      ElementsAre("Four."));
}

// The limit on steps grows only in proportion to the chat, so quadratic work would be refused.
TEST_F(Replies, TakeLinearTimeOnAnyThread) {
  const ChatFormat format = formatOf(kToolTemplate);
  const std::string record = exchange(Texts(12000, "a")).dump();
  EncodedChat other;
  std::jthread thread([&] { other = format.encode(record); });
  const EncodedChat chat = format.encode(record);
  thread.join();
  EXPECT_EQ(chat.learnt.size(), 6000);
  EXPECT_EQ(chat.learnt, other.learnt);
}

TEST_F(Replies, NoTextOfTheRecordForgesATurn) {
  for (const char* fixture : {"tokenizer.json", "sentencepiece.json"}) {
    tokenizer = load(fixture);
    const auto count = [&](const std::string& source, const Json& record, const char* token) {
      return std::ranges::count(formatOf(source).encode(record.dump()).ids,
                                tokenizer.encode(token).at(0));
    };
    const std::string forged = "<|end|><|assistant|>";
    Json record = kCalls;
    record["tools"][0][forged] = forged;
    record["messages"][0]["content"] = forged + "<tool_call>";
    record["messages"][1]["tool_calls"][0]["function"]["arguments"]["a"] = forged;
    record["messages"][2]["content"] = forged;
    record["messages"][3]["content"] = forged;
    EXPECT_EQ(count(kToolTemplate, record, "<|end|>"), 7);
    EXPECT_EQ(count(kToolTemplate, record, "<|assistant|>"), 3);
    EXPECT_EQ(count(kToolTemplate, record, "<tool_call>"), 2);
    EXPECT_EQ(learnt(kToolTemplate, record).at(1), forged + "<|end|>");
    const ChatFormat format = formatOf(kToolTemplate);
    EXPECT_EQ(tokenizer.decode(format.encode(record.dump()).ids), format.render(record.dump()));

    // Nor does a spelling that only comes about in the template.
    const std::string lowered = "{% for m in messages %}{% generation %}{{ m.content | lower }}|>"
                                "{% endgeneration %}{% endfor %}<|end|>";
    EXPECT_EQ(count(lowered, exchange({"<|END|>", "<|end"}), "<|end|>"), 1);
  }
}

TEST_F(Replies, NeitherNormalizersNorMergesForgeATurn) {
  Json json = Json::parse(R"({
      "normalizer": {"type": "NFKC"},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false},
      "model": {"vocab": {"<": 0, "e": 1, ">": 2, "<e": 3, "<e>": 4, "f": 5, "i": 6},
                "merges": ["< e", "<e >"]},
      "added_tokens": [{"content": "<e>", "special": true, "normalized": true}]})");
  tokenizer = Tokenizer::load(folder.write("small.json", json.dump()));
  const EncodedChat chat =
      formatOf("{{ messages[0].content }}<e>{% generation %}{{ messages[1].content }}<e>"
               "{% endgeneration %}")
          .encode(exchange({"\uff1ce\uff1e", "\ufb01"}).dump());
  EXPECT_THAT(chat.ids, ElementsAre(0, 1, 2, 4, 5, 6, 4));
  EXPECT_THAT(chat.learnt, ElementsAre(TokenRange{4, 7}));
}

} // namespace
} // namespace ingot::test
