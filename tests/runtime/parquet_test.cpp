// The files are those of fixtures/make_parquet.py.

#include "tests/runtime/chat_tokenizer.h"
#include "tests/runtime/refusal.h"
#include "tests/runtime/token_rows.h"

#include <ingot/token_file.h>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

std::string textIn(const fs::path& file, const std::string& column) {
  const TextData data(file, {1, 3, true}, {.tokenizing = {.columns = {{"text", column}}}});
  return spell(data.inOrder(), "labels");
}

TEST(Parquet, ChatsGiveTheTokensOfTheirJson) {
  const ScratchFiles folder;
  const Tokenizer tokenizer = plainChatTokenizer();
  const auto tokenized = [&](const char* name) {
    writeTokenFile(fs::path("fixtures/parquet") / name, &tokenizer, folder / "a.bin");
    return folder.read("a.bin");
  };
  const std::string expected = tokenized("chats.jsonl");
  EXPECT_THAT(spell(TextData(folder / "a.bin", {1, 200, true}), "labels"),
              testing::HasSubstr(R"(_{"name": "add", "arguments": {"a": 2, "b": 3}}_5_)"));
  EXPECT_EQ(tokenized("chats.parquet"), expected);
  EXPECT_EQ(tokenized("structs.parquet"), expected);
}

TEST(Parquet, AnyColumnOfStringsIsText) {
  const fs::path file = "fixtures/parquet/types.parquet";
  for (const char* column : {"body", "large", "category"})
    EXPECT_EQ(textIn(file, column), "bdb|") << column;
  EXPECT_REFUSED("types.parquet' row 2: \"text\" must be a string, not null", textIn(file, "gap"));
  EXPECT_REFUSED("not binary", textIn(file, "bytes"));
  EXPECT_REFUSED("and has \"body\", \"large\"", TextData(file, {1, 3}));
}

TEST(Parquet, IsKnownByItsContentAndRefusedIfDamaged) {
  const ScratchFiles folder;
  fs::copy("fixtures/parquet/types.parquet", folder / "train-0");
  folder.write("README.md", "About the data");
  EXPECT_EQ(textIn(folder.path(), "body"), "bdb|");
  const std::string bytes = folder.read("train-0");
  EXPECT_REFUSED("damaged or cut short", textIn(folder.write("a", bytes.substr(0, 900)), "body"));
  std::string notUtf8 = bytes;
  notUtf8[notUtf8.find("cd")] = '\xff';
  EXPECT_REFUSED("UTF8", textIn(folder.write("a", notUtf8), "body"));
  EXPECT_REFUSED("no Parquet file", textIn(folder.write("a.parquet", "Entry not found"), "body"));
}

} // namespace
} // namespace ingot::test
