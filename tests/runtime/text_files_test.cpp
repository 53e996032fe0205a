// TextData on token files, JSON Lines and folders.

#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/token_rows.h"

#include <fmt/core.h>
#include <ingot/token_file.h>
#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;

template <class Number> std::string bytesOf(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::string llmcHeader(int32_t magic, int32_t version, int32_t tokens) {
  Ids header = {magic, version, tokens};
  header.resize(256);
  return bytesOf(header);
}

std::string toUtf16(std::u16string_view text, bool isBigEndian) {
  std::string bytes = bytesOf(std::vector(text.begin(), text.end()));
  for (size_t at = 0; isBigEndian && at < bytes.size(); at += 2)
    std::swap(bytes[at], bytes[at + 1]);
  return bytes;
}

class TextFiles : public testing::Test {
protected:
  fs::path documents(const std::string& name, const std::vector<std::string>& texts) const {
    std::string lines;
    for (const std::string& text : texts)
      lines += fmt::format("{{\"text\": \"{}\"}}\n", text);
    return folder.write(name, lines);
  }

  /// The token file that a file of these bytes gives.
  std::string tokenized(const std::string& name, const std::string& content) const {
    writeTokenFile(folder.write(name, content), &tokenizer, folder / "out.bin");
    return folder.read("out.bin");
  }

  TextData open(const Files& files, TokenShape shape = {1, 2}, int64_t vocabulary = 600) const {
    return {files, shape, {.vocabulary = vocabulary, .tokenizer = &tokenizer}};
  }

  ScratchFiles folder;
  const Tokenizer tokenizer = Tokenizer::load("fixtures/tokenizer.json");
};

TEST_F(TextFiles, ReadsTheTokenFilesOfLlmcAndNanoGpt) {
  const std::string narrow = bytesOf<uint16_t>({1, 65535, 3});
  const auto labels = [&](const std::string& content, int64_t vocabulary = 1 << 20) {
    const TextData data(folder.write("a.bin", content), {1, 2}, {.vocabulary = vocabulary});
    return inputOf(data.inOrder(), 0, "labels");
  };
  EXPECT_THAT(labels(narrow), ElementsAre(65535, 3));
  EXPECT_THAT(labels(llmcHeader(20240520, 1, 3) + narrow), ElementsAre(65535, 3));
  EXPECT_THAT(labels(llmcHeader(20240801, 7, 3) + bytesOf(Ids{1, 65536, 3})),
              ElementsAre(65536, 3));

  EXPECT_REFUSED("the id 65535 at offset 1", labels(narrow, 65535));
  EXPECT_REFUSED("the id 4294967295", labels(llmcHeader(20240801, 7, 3) + bytesOf(Ids{1, -1, 3})));
  EXPECT_REFUSED("not a whole number of uint16", labels(narrow + "x"));
  EXPECT_REFUSED("cut short", labels(llmcHeader(20240520, 1, 4) + narrow));
  EXPECT_REFUSED("format 20240326", labels(llmcHeader(20240326, 3, 3) + narrow));
  EXPECT_REFUSED("no tokens", labels(llmcHeader(20240520, 1, 0)));

  std::vector<uint16_t> late(50'001);
  late.back() = 9;
  const TextData data(folder.write("late.bin", bytesOf(late)), {1, 10}, {.vocabulary = 9});
  EXPECT_REFUSED("late.bin' holds the id 9 at offset 50000", spell(data.inOrder(), "ids"));
}

TEST_F(TextFiles, TheId65536GetsWiderStorage) {
  auto json = nlohmann::json::parse(tokenizer.json());
  const auto text = folder.write("a.txt", "zzzz");
  for (const int32_t id : {65535, 65536}) {
    json["model"]["vocab"]["z"] = id;
    const Tokenizer wide = Tokenizer::load(folder.write("wide.json", json.dump()));
    writeTokenFile(text, &wide, folder / "a.bin");
    EXPECT_EQ(fs::file_size(folder / "a.bin"), id == 65535 ? 64 + 8 : 64 + 16);
    EXPECT_EQ(inputOf(TextData(folder / "a.bin", {1, 3}), 0, "ids"), Ids(3, id));
  }
}

TEST_F(TextFiles, AStoredTokenFileOfVersion1StillReads) {
  const TextData data = open("fixtures/tokens_v1.bin", {1, 6, true}).inOrder();
  const auto id = [&](const char* text) { return tokenizer.encode(text).at(0); };
  // From {"text": "QZ"} and {"prompt": "JX", "completion": "K"}.
  EXPECT_THAT(inputOf(data, 0, "ids"), ElementsAre(id("Q"), id("Z"), id("J"), id("X"), id("K"), 0));
  // The end of text is id 0, as is the padding, and only the first is learnt.
  EXPECT_THAT(inputOf(data, 0, "labels"), ElementsAre(id("Z"), 0, kIgnored, id("K"), 0, kIgnored));
  EXPECT_THAT(inputOf(data, 0, "documents"), ElementsAre(0, 0, 1, 1, 1, 2));
}

TEST_F(TextFiles, ATokenFileTrainsAsItsSourceDoes) {
  const auto text = folder.write("a.txt", "Some text, which is long enough for a window or two.");
  for (const fs::path& source : {text, documents("a.jsonl", {"one", "two", "and three"})}) {
    writeTokenFile(source, &tokenizer, folder / "any name");
    EXPECT_EQ(inputOf(open(folder / "any name", {4, 5}), 3, "labels"),
              inputOf(open(source, {4, 5}), 3, "labels"));
    EXPECT_EQ(open(folder / "any name").fingerprint(), open(source).fingerprint());
  }
}

TEST_F(TextFiles, RefusesATokenFileThatIsDamagedOrForeign) {
  const std::string good = tokenized("a.txt", "Some text for a token file.");
  const auto changed = [&](size_t at, char byte) {
    return open(folder.write("bad.bin", std::string(good).replace(at, 1, 1, byte)));
  };
  EXPECT_REFUSED("version 3", changed(8, 3));
  EXPECT_REFUSED("does not match its checksum", changed(16, 1));
  for (size_t at = 64; at < good.size(); ++at)
    EXPECT_REFUSED("contents do not match", changed(at, static_cast<char>(good[at] ^ 1)));
  for (const size_t size : {size_t{9}, size_t{64}, good.size() - 1})
    EXPECT_REFUSED("damaged", open(folder.write("bad.bin", good.substr(0, size))));
  EXPECT_REFUSED("vocabulary of 10", open(folder / "out.bin", {1, 2}, 10));
  EXPECT_REFUSED("would be read as bytes",
                 TextData({folder / "a.txt", folder / "out.bin"}, {1, 2}));

  EXPECT_REFUSED("overwrite a file that is no token file",
                 writeTokenFile(folder / "a.txt", nullptr, folder / "a.txt"));
  EXPECT_REFUSED("line 1", tokenized("a.jsonl", "{"));
  EXPECT_EQ(folder.read("out.bin"), good);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 4);
  writeTokenFile(folder / "a.txt", nullptr, folder / "bytes.bin");
  EXPECT_REFUSED("made with no tokenizer", open(folder / "bytes.bin"));
}

TEST_F(TextFiles, PacksDocumentsWholeIfTheyFitARow) {
  const auto file = documents("a.jsonl", {"abc", "", "x", "defg", "hij", "ABCDEFGHIJKLM", "kl"});
  const TextData packed = TextData(file, {1, 6, true}).inOrder();
  EXPECT_EQ(spell(packed, "ids"), "abdef0|hiABCD|EFGHIJ|KLk000|");
  EXPECT_EQ(spell(packed, "labels"), "bcefg_|ijBCDE|FGHIJK|LMl___|");
  EXPECT_EQ(spell(packed, "documents"), "001112|001111|000000|001222|");
  // Nothing would keep a model without that input from looking across.
  EXPECT_EQ(spell(TextData(file, {2, 6}).inOrder(), "labels"),
            "bc____efg___|ij____BCDEFG|HIJKLMl_____|");
}

TEST_F(TextFiles, LearnsOnlyTheCompletion) {
  const auto file = folder.write("a.jsonl", R"({"prompt": "ab", "completion": "CD", "id": 1}
      {"prompt": "", "completion": "EF"}
      {"prompt": "ghijklmnop", "completion": "QR"}
      {"prompt": "stuvw", "completion": "ABCDEFG"})");
  const TextData data = TextData(file, {1, 6, true}).inOrder();
  EXPECT_EQ(spell(data, "ids"), "abCE00|lmnopQ|uvwABC|DEF000|");
  EXPECT_EQ(spell(data, "labels"), "_CDF__|____QR|__ABCD|EFG___|");
  EXPECT_EQ(data.counts().cutPrompts, 2);
  BatchBuffer buffer;
  EXPECT_EQ(data.read(0, buffer), 3);
}

/// The fixture's tokenizer, in a folder where it can have neighbours.
class Documents : public TextFiles {
protected:
  Tokenizer with(const char* patch, const char* config = "{}") const {
    auto json = nlohmann::json::parse(tokenizer.json());
    json.merge_patch(nlohmann::json::parse(patch));
    folder.write("config.json", config);
    return Tokenizer::load(folder.write("tokenizer.json", json.dump()));
  }

  /// The labels that a record gives, as text.
  std::string learnt(const Tokenizer& own, const std::string& record) const {
    Ids labels = inputOf(TextData(folder.write("a.jsonl", record), {1, 32}, {.tokenizer = &own}), 0,
                         "labels");
    std::erase(labels, kIgnored);
    return own.decode(labels);
  }

  static constexpr const char* kWithPrefix = R"({"post_processor": {
      "type": "TemplateProcessing", "special_tokens": {"#": {"ids": [3]}},
      "single": [{"SpecialToken": {"id": "#"}}, {"Sequence": {"id": "A"}}]}})";
};

TEST_F(Documents, GetNoSecondEndToken) {
  const Tokenizer two = with("{}", R"({"eos_token_id": [0, 1]})");
  EXPECT_EQ(learnt(two, R"({"text": "QZ<|endoftext|>\n"})"), "Z<|endoftext|>\n");
  EXPECT_EQ(learnt(two, R"({"text": "QZ!"})"), "Z!");
  EXPECT_EQ(learnt(two, R"({"text": "Q<|endoftext|>Z\n"})"), "<|endoftext|>Z\n<|endoftext|>");
}

TEST_F(Documents, ACompletionGetsNoPrefixSpace) {
  const Tokenizer spaced = with(R"({"pre_tokenizer": {"add_prefix_space": true}})");
  EXPECT_EQ(learnt(spaced, R"({"prompt": "A:\n", "completion": "yes"})"), "yes<|endoftext|>");
}

TEST_F(Documents, ACutPromptKeepsThePrefix) {
  const Tokenizer own = with(kWithPrefix);
  const auto source = folder.write("a.jsonl", R"({"prompt": "QZJXQZJX", "completion": "K"}
                                                  {"prompt": "QZJXQZJX", "completion": "KQKQK"})");
  writeTokenFile(source, &own, folder / "a.bin");
  for (const TextData& data :
       {TextData(source, {3, 4}, {.tokenizer = &own}), TextData(folder / "a.bin", {3, 4})}) {
    const Ids ids = inputOf(data.inOrder(), 0, "ids");
    EXPECT_EQ(own.decode(std::span(ids).first(11)), "#JXK"
                                                    "#XKQ"
                                                    "KQK");
    EXPECT_EQ(std::ranges::count(inputOf(data.inOrder(), 0, "labels"), kIgnored), 4);
  }
}

TEST_F(Documents, ATokenFileWithOtherSpecialTokensIsRefused) {
  const auto openWith = [&](const Files& files, const Tokenizer& own) {
    return TextData(files, {1, 2}, {.tokenizer = &own});
  };
  const Tokenizer other = with("{}", R"({"eos_token_id": [1, 0]})");
  tokenized("a.jsonl", R"({"text": "QZ"})");
  for (const fs::path& file : {folder / "out.bin", fs::path("fixtures/tokens_v1.bin")}) {
    EXPECT_REFUSED("another end token than the tokenizer's '!'", openWith(file, other));
    EXPECT_REFUSED("another start token", openWith(file, with(kWithPrefix)));
  }
  // Its documents end as the first file's do, but by their own text.
  writeTokenFile(documents("b.jsonl", {"QZ<|endoftext|>"}), &other, folder / "other.bin");
  EXPECT_EQ(openWith(folder / "other.bin", other).counts().tokens, 3);
  EXPECT_REFUSED("another end token", TextData({folder / "out.bin", folder / "other.bin"}, {1, 2}));
}

TEST_F(Documents, ATokenFileKnowsTheAddedTokensThatItUses) {
  folder.write("added_tokens.json", R"({"<a>": 600})");
  const Tokenizer first = with("{}");
  folder.write("added_tokens.json", R"({"<b>": 600})");
  const Tokenizer second = with("{}");
  writeTokenFile(documents("a.jsonl", {"Q<a>"}), &first, folder / "a.bin");
  EXPECT_EQ(TextData(folder / "a.bin", {1, 2}, {.tokenizer = &first}).counts().tokens, 3);
  EXPECT_REFUSED("another tokenizer", TextData(folder / "a.bin", {1, 2}, {.tokenizer = &second}));
  EXPECT_EQ(TextData("fixtures/tokens_v1.bin", {1, 2}, {.tokenizer = &second}).counts().tokens, 7);
}

TEST_F(Documents, ACharacterWithoutATokenIsRefused) {
  // This stands for the byte 0x04.
  const Tokenizer gappy = with(R"({"model": {"vocab": {"Ą": null}, "merges": []}})");
  EXPECT_REFUSED("U+0004", learnt(gappy, R"({"text": "a\u0004b"})"));
  EXPECT_REFUSED("a.txt': the tokenizer has no token",
                 writeTokenFile(folder.write("a.txt", "Some text with a\4 in the middle of it."),
                                &gappy, folder / "a.bin"));
}

TEST_F(TextFiles, EachPassVisitsEveryRowOfEveryShardOnce) {
  fs::create_directories(folder / "more/.cache");
  documents("1.jsonl", {"a.", "b.", "c.", "d."});
  documents("more/2.jsonl", {"e.", "f.", "g.", "h.", "i.", "j."});
  documents("more/.cache/3.jsonl", {"z."});
  folder.write("README.md", "About these files");
  const auto data = [&](uint64_t seed) {
    return TextData(folder.path(), {3, 1, true}, {.seed = seed, .heldOut = 0.2});
  };
  EXPECT_EQ(spell(data(0).inOrder(), "ids"), "abc|def|gh0|");
  EXPECT_EQ(spell(data(0).heldOut(), "ids"), "ij0|");

  std::string stream;
  for (int index = 0; index < 8; ++index)
    std::ranges::copy(inputOf(data(0), index, "ids"), std::back_inserter(stream));
  std::set<std::string> orders = {"abcdefgh"};
  for (int pass = 0; pass < 3; ++pass) {
    EXPECT_TRUE(std::ranges::is_permutation(stream.substr(8 * pass, 8), "abcdefgh"s));
    orders.insert(stream.substr(8 * pass, 8));
  }
  EXPECT_EQ(orders.size(), 4);
  EXPECT_NE(spell(data(1), "ids"), spell(data(0), "ids"));
}

TEST_F(TextFiles, TheFingerprintSeesAPromptThatGrew) {
  std::string lines;
  for (int i = 0; i < 100; ++i)
    lines += "{\"text\": \"abc\"}\n";
  const auto fingerprint = [&](const std::string& line) {
    return TextData(folder.write("a.jsonl", lines + line + lines), {1, 4}).fingerprint();
  };
  EXPECT_NE(fingerprint("{\"prompt\": \"a\", \"completion\": \"bc\"}\n"),
            fingerprint("{\"prompt\": \"ab\", \"completion\": \"c\"}\n"));
}

TEST_F(TextFiles, RefusesFilesThatDoNotBelongTogether) {
  const auto train = documents("train.jsonl", {"abc"});
  EXPECT_REFUSED("one document", TextData(train, {1, 2}, {.heldOut = 0.1}));
  documents("web_val_0.jsonl", {"abc"});
  EXPECT_REFUSED("meant to be held out", open(folder.path()));
  const auto text = folder.write("notes.txt", "Some running text.");
  EXPECT_REFUSED("two kinds", open(folder.path()));
  EXPECT_REFUSED("do not mix", open({train, text}));
}

TEST_F(TextFiles, ReadsFilesAsPeopleSaveThem) {
  const std::string first = R"({"text": "é🙂"})";
  const std::string second = R"({"text": "b"})";
  const std::string clean = tokenized("a.jsonl", first + "\n" + second + "\n");
  const std::string mark = "\xef\xbb\xbf";
  const std::u16string wide = u"\ufeff{\"text\": \"é🙂\"}\r\n{\"text\": \"b\"}\r\n";
  const std::u32string widest = U"\ufeff{\"text\": \"é🙂\"}\n{\"text\": \"b\"}";
  const std::vector<std::string> variants = {
      first + "\r\n" + second + "\r\n",
      first + "\r" + second,
      "\n" + first + "\n \t\n" + second,
      mark + first + "\n" + mark + second,
      toUtf16(wide, false),
      toUtf16(wide, true),
      bytesOf(std::vector(widest.begin(), widest.end())),
      "[" + first + ",\n" + second + "]\n",
      "[\r\n {\r\n  \"meta\": {\"text\": [1]},\r\n  \"text\": \"é🙂\"\r\n }\r\n][" + second + "]",
      "{\n \"text\": \"é🙂\"\n}" + second};
  for (const std::string& content : variants) {
    for (const char* name : {"my data.JSONL", "x.json", "part-0", "a.txt"})
      EXPECT_EQ(tokenized(name, content), clean) << name << content;
  }

  // Long enough for a character to fall between two reads.
  std::string text = "é";
  std::u16string wideText = u"\ufeffé";
  for (int i = 0; i < 50'000; ++i) {
    text += " 🙂";
    wideText += u" 🙂";
  }
  EXPECT_TRUE(tokenized("a.txt", mark + text) == tokenized("a.txt", text));
  EXPECT_TRUE(tokenized("a.txt", toUtf16(wideText, false)) == tokenized("a.txt", text));
}

TEST_F(TextFiles, NamesTheLineAndTheCause) {
  const auto third = [&](const std::string& line) {
    return tokenized("a.jsonl", "{\"text\": \"a\"}\r\n\r\n" + line);
  };
  EXPECT_REFUSED("a.jsonl' line 3, column 12: syntax error", third("{\"text\": \"a\n{}"));
  EXPECT_REFUSED("line 3, column 2: it is a JSON array", third("[[1]]"));
  EXPECT_REFUSED("line 3: \"text\" must be a string, not null", third(R"({"text": null})"));
  EXPECT_REFUSED("line 3: \"prompt\" must be", third(R"({"prompt": 1, "completion": "a"})"));
  EXPECT_REFUSED("and has \"turns\"", third(R"({"turns": []})"));
  EXPECT_REFUSED("unexpected end of input", tokenized("a.json", R"([{"text": "a"},)"));
  EXPECT_REFUSED("line 3: the byte 0xe9", third("{\"text\": \"caf\xe9\"}"));
  EXPECT_REFUSED("line 2: the byte 0xc3", tokenized("a.txt", "a\nb\xc3"));
  EXPECT_REFUSED("is not UTF-16", tokenized("a.txt", toUtf16(u"\ufeffab", false) + "c"));
  for (const char16_t* unmarked : {u"Latin text", u"Привет"})
    EXPECT_REFUSED("without a byte-order mark", tokenized("a.txt", toUtf16(unmarked, false)));
  EXPECT_REFUSED("no text", tokenized("a.jsonl", "\n\n"));
}

} // namespace
} // namespace ingot::test
