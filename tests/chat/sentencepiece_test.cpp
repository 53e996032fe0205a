// The tokenizers of Llama 2, Mistral, Gemma and Phi-3.

#include "tests/chat/formats.h"

#include <ingot/token_file.h>

#include <random>
#include <set>

namespace ingot::test {
namespace {

using Ids = std::vector<int32_t>;

class SentencePiece : public testing::Test {
protected:
  Tokenizer inStyle(const std::string& name, const Json& patch = Json::object()) const {
    Json json = base;
    json.erase("pre_tokenizer");
    json.merge_patch(reference.at("styles").at(name).at("patch"));
    json.merge_patch(patch);
    return Tokenizer::load(folder.write("tokenizer.json", json.dump()));
  }
  Ids idsOf(const std::string& name) const { return reference.at("styles").at(name).at("ids"); }

  ScratchFiles folder;
  const Json base = Json::parse(std::ifstream("fixtures/sentencepiece.json"));
  const Json reference = Json::parse(std::ifstream("fixtures/sentencepiece_reference.json"));
  const std::string text = reference.at("text");
};

TEST_F(SentencePiece, GivesTheIdsOfTheTokenizersLibrary) {
  std::set<uint64_t> fingerprints;
  for (const auto& [name, style] : reference.at("styles").items()) {
    const Tokenizer tokenizer = inStyle(name);
    EXPECT_EQ(tokenizer.encode(text), idsOf(name)) << name;
    fingerprints.insert(tokenizer.fingerprint());
  }
  EXPECT_EQ(fingerprints.size(), reference.at("styles").size());
}

TEST_F(SentencePiece, DecodesPieceByPieceAndAsAWhole) {
  const std::string words = "the 東京  🙂\tword\n";
  for (const char* name : {"llama2", "first", "gemma"}) {
    const Tokenizer tokenizer = inStyle(name);
    const Ids ids = tokenizer.encode(words);
    std::string pieces;
    for (const int32_t id : ids)
      pieces += tokenizer.decode({&id, 1});
    EXPECT_EQ(pieces, (name[0] == 'g' ? "" : " ") + words);
    EXPECT_EQ(tokenizer.decodeText(ids), words);
    EXPECT_EQ(tokenizer.decode(tokenizer.encodeContinuation(words)), words);
  }
}

TEST_F(SentencePiece, TakesTheStagesOfTransformersClass) {
  const auto ids = [&](const char* style, const char* type, const Json& settings) {
    folder.write("config.json", Json{{"model_type", type}}.dump());
    folder.write("tokenizer_config.json", settings.dump());
    Metadata stored;
    inStyle(style).storeIn(stored);
    return Tokenizer::storedIn(stored)->encode(text);
  };
  const Json llama = {{"tokenizer_class", "LlamaTokenizer"}};
  EXPECT_EQ(ids("llama2", "llama", llama), idsOf("first"));
  EXPECT_EQ(ids("llama2", "phi3", llama), idsOf("llama2"));
  EXPECT_EQ(ids("first", "llama", {{"tokenizer_class", "LlamaTokenizerFast"}, {"legacy", true}}),
            idsOf("always"));
  EXPECT_EQ(
      ids("first", "llama", {{"tokenizer_class", "LlamaTokenizer"}, {"add_prefix_space", false}}),
      idsOf("never"));
  EXPECT_EQ(ids("first", "gemma2", Json::object()), idsOf("gemma"));
}

TEST_F(SentencePiece, AFileOrAVeryLongWordIsEncodedAsAWhole) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const Texts parts = {"the", "é", "a", "東", "🙂", "in", "er", "\u0e01"};
  std::string words;
  while (words.size() < 150'000)
    words +=
        parts[random() % parts.size()] + (words.size() > 20'000 && random() % 3 == 0 ? " " : "");
  const std::filesystem::path file = folder.write("words.txt", words);
  for (const char* name : {"llama2", "first", "gemma", "unknown"}) {
    const Tokenizer tokenizer = inStyle(name);
    // A chat's words are merged at once, and those of a text in parts.
    const Ids whole = ChatFormat(tokenizer.withChatTemplate("{{ messages[0].content }}"))
                          .prompt(exchange({words}).dump());
    EXPECT_TRUE(tokenizer.encode(words) == whole) << name;
    Ids read;
    readTokens(file, &tokenizer, [&](std::span<const int32_t> ids, bool /*ends*/) {
      read.insert(read.end(), ids.begin(), ids.end());
    });
    EXPECT_TRUE(read == whole) << name;
  }
}

TEST_F(SentencePiece, RepliesKeepTheirPlaceThroughEachStage) {
  const std::string source = "{% for m in messages %}{% if m.role == 'user' %}<s>{{ m.content }}\n"
                             "{% else %} {{ m.content }}<|im_end|>{% endif %}{% endfor %}";
  for (const char* name : {"llama2", "phi3", "first", "always", "gemma", "split"}) {
    const Tokenizer tokenizer = inStyle(name).withChatTemplate(source);
    const ChatFormat format(tokenizer);
    const std::string record = exchange({"a b 東", "c 🙂", " d  e 東", "f"}).dump();
    const EncodedChat chat = format.encode(record);
    EXPECT_EQ(chat.ids, tokenizer.encode(format.render(record))) << name;
    Texts learnt;
    for (const auto& [begin, end] : chat.learnt)
      learnt.push_back(tokenizer.decode(std::span(chat.ids).subspan(begin, end - begin)));
    EXPECT_THAT(learnt, testing::ElementsAre(" c 🙂<|im_end|>", " f<|im_end|>")) << name;
  }
}

TEST_F(SentencePiece, RefusesByNameWhatWouldGiveOtherIds) {
  EXPECT_REFUSED("prepend_scheme 'last'",
                 inStyle("first", {{"pre_tokenizer", {{"prepend_scheme", "last"}}}}));
  EXPECT_REFUSED(
      "Replace is supported only",
      inStyle("gemma",
              Json::parse(R"({"normalizer": {"pattern": {"String": null, "Regex": " +"}}})")));
  EXPECT_REFUSED(
      "U+6771", inStyle("unknown", {{"model", {{"unk_token", nullptr}}}}).lossless().encode("a東"));
}

} // namespace
} // namespace ingot::test
