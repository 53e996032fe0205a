// A tokenizer and templates of the tests' own, in the styles of published ones.
#pragma once

#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"

#include <ingot/chat.h>
#include <nlohmann/json.hpp>

namespace ingot::test {

using Json = nlohmann::ordered_json;
using Texts = std::vector<std::string>;

inline const std::string kPlainTemplate =
    "{% for m in messages %}{{ '<|' + m.role + '|>\\n' + m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}";

/// Lists tools, calls them, and keeps the reasoning only of the replies to the last question.
inline const std::string kToolTemplate = R"(
{%- if tools %}<|system|>{{ tools | tojson }}<|end|>{% endif %}
{%- set ns = namespace(last=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.last = loop.index %}{% endif %}{% endfor %}
{%- for m in messages %}
  {{- '<|' ~ m.role ~ '|>' }}
  {%- set parts = (m.content or '').split('</think>') %}
  {%- if m.role == 'assistant' and loop.index > ns.last %}
    {{- '<think>' ~ (parts[0].split('<think>')[-1] if parts[1:] else '') ~ '</think>' }}
  {%- endif %}
  {{- parts[-1] }}
  {%- for call in m.tool_calls %}
    {{- '<tool_call>' ~ call.function.name ~ call.function.arguments | tojson ~ '</tool_call>' }}
  {%- endfor %}
  {{- '<|end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|assistant|>{{ '<think>' if opens_thought }}{% endif %})";

/// Messages that alternate, from the user's on.
inline Json exchange(const Texts& contents) {
  Json messages = Json::array();
  for (const std::string& content : contents)
    messages.push_back(
        {{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", content}});
  return {{"messages", messages}};
}

class ChatTest : public testing::Test {
protected:
  /// The fixture with the templates' tokens. <|end|> is not its end of text.
  Tokenizer load(const char* fixture, const Json& settings = Json::object()) const {
    Json json = Json::parse(std::ifstream(std::filesystem::path("fixtures") / fixture));
    for (const char* text : {"<|system|>", "<|user|>", "<|assistant|>", "<|tool|>", "<|end|>"})
      json["added_tokens"].push_back({{"content", text}, {"special", true}});
    for (const char* text : {"<think>", "</think>", "<tool_call>", "</tool_call>"})
      json["added_tokens"].push_back({{"content", text}, {"normalized", false}});
    folder.write("tokenizer_config.json", settings.dump());
    return Tokenizer::load(folder.write("tokenizer.json", json.dump()));
  }

  ChatFormat formatOf(const std::string& source) const {
    return ChatFormat(tokenizer.withChatTemplate(source));
  }
  Texts learntOf(const EncodedChat& chat) const {
    Texts texts;
    for (const auto& [begin, end] : chat.learnt)
      texts.push_back(tokenizer.decode(std::span(chat.ids).subspan(begin, end - begin)));
    return texts;
  }
  Texts learnt(const std::string& source, const Json& record) const {
    return learntOf(formatOf(source).encode(record.dump()));
  }

  ScratchFiles folder;
  Tokenizer tokenizer = load("tokenizer.json");
};

} // namespace ingot::test
