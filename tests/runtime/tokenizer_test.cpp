#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"

#include <ingot/token_file.h>
#include <ingot/tokenizer.h>
#include <nlohmann/json.hpp>

#include <random>

namespace ingot::test {
namespace {

using Ids = std::vector<int32_t>;
using Json = nlohmann::json;
using testing::ElementsAre;

class TokenizerTest : public testing::Test {
protected:
  Tokenizer patched(const Json& patch) const {
    Json json = base;
    json.merge_patch(patch);
    return Tokenizer::load(folder.write("tokenizer.json", json.dump()));
  }
  Tokenizer with(const char* patch) const { return patched(Json::parse(patch)); }

  ScratchFiles folder;
  const Json base = Json::parse(std::ifstream("fixtures/tokenizer.json"));
  const Json reference = Json::parse(std::ifstream("fixtures/tokenizer_reference.json"));
  const std::string text = reference.at("text");
};

TEST_F(TokenizerTest, GivesTheIdsOfTheTokenizersLibrary) {
  std::set<uint64_t> fingerprints;
  for (const auto& [name, style] : reference.at("styles").items()) {
    const Tokenizer tokenizer = patched(style.at("patch"));
    EXPECT_EQ(tokenizer.encode(text), style.at("ids").get<Ids>()) << name;
    fingerprints.insert(tokenizer.fingerprint());
  }
  EXPECT_EQ(fingerprints.size(), 6);
  // The style "gpt2" only spells the merges another way.
  EXPECT_TRUE(fingerprints.contains(with("{}").fingerprint()));
}

TEST_F(TokenizerTest, DecodesWhatItEncodes) {
  const Tokenizer tokenizer = with("{}");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
  const std::string longWord(200'000, 'a');
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(longWord)), longWord);
  EXPECT_EQ(tokenizer.encode(""), Ids());
  EXPECT_REFUSED("id 600 is outside", tokenizer.decode(Ids{600}));
  EXPECT_REFUSED("0xe9 at offset 3", tokenizer.encode("caf\xe9 au lait"));
}

TEST_F(TokenizerTest, AVeryLongWordIsMergedAsAWhole) {
  // Pairs of tokens over a, b and c, so that merges reach across the parts that it is taken in.
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<std::string> tokens = {"a", "b", "c"};
  std::vector<std::array<int32_t, 3>> merges;
  Json model = {{"vocab", {{"a", 0}, {"b", 1}, {"c", 2}}}};
  while (tokens.size() < 80) {
    const auto left = static_cast<int32_t>(random() % std::min<size_t>(tokens.size(), 20));
    const auto right = static_cast<int32_t>(random() % std::min<size_t>(tokens.size(), 9));
    if (model["vocab"].emplace(tokens[left] + tokens[right], tokens.size()).second) {
      model["merges"].push_back(Json::array({tokens[left], tokens[right]}));
      merges.push_back({left, right, static_cast<int32_t>(tokens.size())});
      tokens.push_back(tokens[left] + tokens[right]);
    }
  }
  const Json json = {{"model", model},
                     {"pre_tokenizer", {{"type", "ByteLevel"}, {"add_prefix_space", false}}}};
  const Tokenizer tokenizer = Tokenizer::load(folder.write("abc.json", json.dump()));

  // A 'd' has no token, and is dropped.
  std::string word;
  while (word.size() < 200'000)
    word.append(random() % 50 == 0 ? random() % 300 : 1, "abcd"[random() % 4]);
  Ids expected;
  for (const char letter : word) {
    if (letter != 'd')
      expected.push_back(letter - 'a');
  }
  for (const auto [left, right, result] : merges) {
    Ids merged;
    for (const int32_t id : expected) {
      if (!merged.empty() && merged.back() == left && id == right)
        merged.back() = result;
      else
        merged.push_back(id);
    }
    expected = merged;
  }
  EXPECT_TRUE(tokenizer.encode(word) == expected);
  Ids inParts;
  tokenizer.encode(word, [&](std::span<const int32_t> ids) {
    EXPECT_LT(ids.size(), expected.size() / 2);
    inParts.insert(inParts.end(), ids.begin(), ids.end());
  });
  EXPECT_TRUE(inParts == expected);
}

TEST_F(TokenizerTest, AFileReadInPartsGivesTheIdsOfTheWhole) {
  std::string whole;
  while (whole.size() < 600'000)
    whole += text + std::string(whole.size() % 7, ' ');
  const auto file = folder.write("long.txt", whole);
  for (const auto& [name, style] : reference.at("styles").items()) {
    const Tokenizer tokenizer = patched(style.at("patch"));
    Ids ids;
    size_t largest = 0;
    readTokens(file, &tokenizer, [&](std::span<const int32_t> part, bool /*ends*/) {
      ids.insert(ids.end(), part.begin(), part.end());
      largest = std::max(largest, part.size());
    });
    EXPECT_TRUE(ids == tokenizer.encode(whole)) << name;
    EXPECT_LT(largest, ids.size() / 2) << name;
  }
}

TEST_F(TokenizerTest, KnowsWhatStandsAroundAText) {
  EXPECT_EQ(with("{}").endOfText(), 0);
  EXPECT_EQ(with("{}").prefix(), Ids());
  folder.write("config.json", R"({"eos_token_id": [7, 8]})");
  EXPECT_EQ(with("{}").endOfText(), 7);
  folder.write("tokenizer_config.json", "\xef\xbb\xbf{\"eos_token\": {\"content\": \"!\"}}\r\n");
  const Tokenizer tokenizer = with(R"({"post_processor": {"type": "Sequence", "processors": [
      {"type": "ByteLevel"},
      {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [5]}},
       "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}]}})");
  EXPECT_THAT(tokenizer.encode("!"), ElementsAre(tokenizer.endOfText()));
  EXPECT_THAT(tokenizer.prefix(), ElementsAre(5));

  Metadata metadata;
  EXPECT_FALSE(Tokenizer::storedIn(metadata));
  tokenizer.storeIn(metadata);
  const Tokenizer stored = Tokenizer::storedIn(metadata).value();
  EXPECT_EQ(stored.encode(text), tokenizer.encode(text));
  EXPECT_EQ(stored.endOfText(), tokenizer.endOfText());
  EXPECT_EQ(stored.prefix(), tokenizer.prefix());
}

TEST_F(TokenizerTest, KnowsEveryEndTokenOfItsFolder) {
  folder.write("config.json", R"({"eos_token_id": [0, 2]})");
  EXPECT_THAT(with("{}").stops(), ElementsAre(0, 2));
  folder.write("generation_config.json", R"({"eos_token_id": [3.0, 0, 9000, -1]})");
  folder.write("special_tokens_map.json", R"({"eos_token": "!"})");
  const Tokenizer tokenizer = with("{}");
  EXPECT_THAT(tokenizer.stops(), ElementsAre(1, 0, 2, 3));
  EXPECT_TRUE(tokenizer.endsText(tokenizer.encode("a<|endoftext|> \r\n")));
  EXPECT_FALSE(tokenizer.endsText(tokenizer.encode("<|endoftext|>a\n")));

  Metadata metadata;
  tokenizer.storeIn(metadata);
  EXPECT_EQ(Tokenizer::storedIn(metadata)->stops(), tokenizer.stops());
  EXPECT_EQ(Tokenizer::storedIn(metadata)->files(), tokenizer.files());
  folder.write("config.json", R"({"eos_token_id": "2"})");
  EXPECT_REFUSED("in config.json, \"eos_token_id\" must be", with("{}"));
}

TEST_F(TokenizerTest, ATokenThatOnlyTheOtherFilesAddHasItsOneId) {
  const Tokenizer bare = with("{}");
  folder.write("added_tokens.json", R"({"<b>": 601, "<a>": 600})");
  EXPECT_THAT(with("{}").encode("<b><a>"), ElementsAre(601, 600));
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {
      "0": {"content": "<|endoftext|>"}, "600": {"content": "<tool>", "rstrip": true}},
      "eos_token": "<tool>", "pad_token": "<pad>", "additional_special_tokens": ["<x>"]})");
  Metadata metadata;
  with("{}").storeIn(metadata);
  for (const Tokenizer& tokenizer : {with("{}"), Tokenizer::storedIn(metadata).value()}) {
    EXPECT_THAT(tokenizer.encode("<tool> <x><pad>"), ElementsAre(600, 602, 601));
    EXPECT_EQ(tokenizer.endOfText(), 600);
    EXPECT_EQ(tokenizer.fingerprint(599), bare.fingerprint());
    EXPECT_NE(tokenizer.fingerprint(600), bare.fingerprint());
  }
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {"700": {"content": "<a>"}}})");
  EXPECT_REFUSED("has the id 700", with("{}"));
}

TEST_F(TokenizerTest, OneThatIsStoredWithoutItsOtherFilesKeepsItsEndAndFingerprint) {
  const Tokenizer stored =
      Tokenizer::storedIn({{"tokenizer.json", base.dump()}, {"tokenizer.end", "7"}}).value();
  EXPECT_THAT(stored.stops(), ElementsAre(7));
  EXPECT_EQ(stored.fingerprint(), 0x2947b896c331c9aeU);
}

TEST_F(TokenizerTest, AContinuationGetsNoSpace) {
  const Tokenizer plain = with("{}");
  const Tokenizer spaced = with(R"({"pre_tokenizer": {"add_prefix_space": true}})");
  EXPECT_EQ(spaced.encode("yes"), plain.encode(" yes"));
  EXPECT_EQ(spaced.encodeContinuation("yes<|endoftext|>no"), plain.encode("yes<|endoftext|> no"));
}

TEST_F(TokenizerTest, ALosslessCopyRefusesWhatHasNoToken) {
  // These stand for the bytes 0x04 and 0xf1.
  const Tokenizer gappy = with(R"({"model": {"vocab": {"Ą": null, "ñ": null}, "merges": []},
                                   "added_tokens": []})");
  EXPECT_EQ(gappy.encode("a\4b"), gappy.lossless().encode("ab"));
  EXPECT_REFUSED("U+0004", gappy.lossless().encode("a\4b"));
  EXPECT_REFUSED("U+40000", gappy.lossless().encode("!\U00040000"));
}

TEST_F(TokenizerTest, RefusesByNameWhatWouldGiveOtherIds) {
  EXPECT_REFUSED("WordPiece", with(R"({"model": {"type": "WordPiece"}})"));
  EXPECT_REFUSED("dropout", with(R"({"model": {"dropout": 0.1}})"));
  EXPECT_REFUSED("byte_fallback", with(R"({"model": {"byte_fallback": true}})"));
  EXPECT_REFUSED("end_of_word_suffix", with(R"({"model": {"end_of_word_suffix": "</w>"}})"));
  EXPECT_REFUSED("needs 'zz'", with(R"({"model": {"merges": ["zz z"]}})"));
  EXPECT_REFUSED("Lowercase", with(R"({"normalizer": {"type": "Lowercase"}})"));
  EXPECT_REFUSED("Whitespace", with(R"({"pre_tokenizer": {"type": "Whitespace"}})"));
  EXPECT_REFUSED("no ByteLevel", with(R"({"pre_tokenizer": null})"));
  EXPECT_REFUSED("BertProcessing", with(R"({"post_processor": {"type": "BertProcessing"}})"));
  EXPECT_REFUSED("single_word",
                 with(R"({"added_tokens": [{"id": 600, "content": "<a>", "single_word": true}]})"));
  EXPECT_REFUSED("has the id 700", with(R"({"added_tokens": [{"id": 700, "content": "<a>"}]})"));

  const auto splitBy = [&](const char* pattern, const char* behavior = "Isolated") {
    const Json split = {
        {"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", behavior}};
    const Json stages = Json::array({split, base.at("pre_tokenizer")});
    return patched({{"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", stages}}}});
  };
  EXPECT_REFUSED("MergedWithNext", splitBy("a", "MergedWithNext"));
  for (const char* pattern : {"\\w+", "\\h", "[a&&b]", "[a[b]]", "a{1,3}+"})
    EXPECT_REFUSED("the syntax", splitBy(pattern));
  EXPECT_REFUSED("can match no text", splitBy("a*"));
  EXPECT_REFUSED("does not compile", splitBy("(a"));
}

TEST_F(TokenizerTest, RefusesWhatIsNotATokenizer) {
  EXPECT_REFUSED("has no tokenizer.json", Tokenizer::load(folder.path()));
  EXPECT_REFUSED("line 2", Tokenizer::load(folder.write("a.json", "{\n\"model\": }")));
  EXPECT_REFUSED("not a tokenizer.json", Tokenizer::load(folder.write("vocab.json", "{\"a\":0}")));
  folder.write("tokenizer_config.json", R"({"eos_token": "<none>"})");
  EXPECT_REFUSED("in tokenizer_config.json, its eos_token '<none>'", with("{}"));
}

} // namespace
} // namespace ingot::test
