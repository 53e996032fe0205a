// Named columns, and tokenising on several threads and through the cache.

#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/token_rows.h"

#include <fmt/core.h>
#include <ingot/token_file.h>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

class Records : public testing::Test {
protected:
  std::string labels(const std::string& json, Columns columns) const {
    const TextData data(folder.write("a.json", json), {1, 4}, {.tokenizing = {std::move(columns)}});
    return spell(data, "labels");
  }

  static std::string numbered(int count) {
    std::string lines;
    for (int i = 0; i < count; ++i)
      lines += fmt::format("{{\"text\": \"This is the line {} of {}.\"}}\n", i, count);
    return lines;
  }

  ScratchFiles folder;
  const Tokenizer tokenizer = Tokenizer::load("fixtures/tokenizer.json");
};

TEST_F(Records, NamedColumnsWinOverTheUsualKeys) {
  const std::string record = R"({"text": "xy", "prompt": "ab", "completion": "cd", "q": "ef"})";
  EXPECT_EQ(labels(record, {}), "_cd_|");
  EXPECT_EQ(labels(record, {{"text", "q"}}), "f___|");
  EXPECT_EQ(labels(record, {{"completion", "q"}}), "_ef_|");
  EXPECT_EQ(labels(record, {{"completion", "prompt"}, {"prompt", "completion"}}), "_ab_|");
  EXPECT_REFUSED("line 1: it lacks \"Q\"", labels(record, {{"text", "Q"}}));
  EXPECT_REFUSED("must stand one of text, prompt", labels(record, {{"q", "text"}}));
  EXPECT_REFUSED("no place for the system", labels(record, {{"system", "q"}}));
  EXPECT_REFUSED("no record together", labels(record, {{"text", "q"}, {"prompt", "q"}}));
}

TEST_F(Records, ThreadsChangeNeitherTheTokensNorTheFirstMistake) {
  const std::string lines = numbered(8000);
  for (const fs::path& file :
       {folder.write("a.jsonl", lines), folder.write("a.txt", "x" + lines)}) {
    writeTokenFile(file, &tokenizer, folder / "one.bin", {.threads = 1});
    writeTokenFile(file, &tokenizer, folder / "five.bin", {.threads = 5});
    EXPECT_EQ(folder.read("five.bin"), folder.read("one.bin"));
  }
  const std::string bad = "{\n\"text\": 1}\n";
  const fs::path file = folder.write("b.jsonl", lines + bad + numbered(900) + bad + "{]");
  EXPECT_REFUSED("b.jsonl' line 8001: \"text\" must be a string",
                 writeTokenFile(file, &tokenizer, folder / "five.bin", {.threads = 5}));
}

TEST_F(Records, TheCacheServesOnlyTheSameFileReadInTheSameWay) {
  const std::string formerCache = std::getenv("INGOT_CACHE_DIR");
  setenv("INGOT_CACHE_DIR", (folder / "cache").c_str(), 1);
  bool wasCached = false;
  const auto open = [&](const char* json, const Tokenizer& with, Columns columns = {}) {
    const TextData data(folder.write("a.json", json), {1, 4},
                        {.tokenizer = &with, .tokenizing = {std::move(columns)}});
    wasCached = data.counts().cachedTokens > 0;
    return data.fingerprint();
  };
  constexpr const char* kRecord = R"({"text": "the first", "q": "another"})";
  const uint64_t first = open(kRecord, tokenizer);
  EXPECT_FALSE(wasCached);
  EXPECT_EQ(open(kRecord, tokenizer), first);
  EXPECT_TRUE(wasCached);

  const fs::path entry = *fs::directory_iterator(folder / "cache/tokens");
  std::fstream(entry).seekp(64).put('\x7f');
  EXPECT_EQ(open(kRecord, tokenizer), first);
  EXPECT_FALSE(wasCached);
  EXPECT_NE(open(R"({"text": "the other", "q": "another"})", tokenizer), first);
  EXPECT_NE(open(kRecord, Tokenizer::bytes()), first);
  EXPECT_NE(open(kRecord, tokenizer, {{"text", "q"}}), first);
  setenv("INGOT_CACHE_DIR", formerCache.c_str(), 1);
}

TEST_F(Records, ATableIsKnownByItsRowsWhateverItsColumnsAreCalled) {
  const std::string table = "Frage;lange Antwort\nWie?;\"So;\nund so.\"\nWo?;Da.\n";
  EXPECT_REFUSED("CSV or TSV table", kindOfData(folder.write("a.dat", table)));
  EXPECT_EQ(kindOfData(folder.write("a.txt", table)), DataKind::text);
  EXPECT_EQ(kindOfData(folder.write("verse", "One, two\nThree, four\nFive, six\n")),
            DataKind::text);
}

} // namespace
} // namespace ingot::test
