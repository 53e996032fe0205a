// A file of data is known by its content, and is read for what it is or refused by name.

#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/tensor_file.h"

#include <fmt/core.h>
#include <ingot/token_file.h>
#include <zlib.h>
#include <zstd.h>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Ids = std::vector<int32_t>;
using testing::ElementsAre;

template <class Number> std::string bytesOf(const Ids& ids) {
  const std::vector<Number> numbers(ids.begin(), ids.end());
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::string zstd(const std::string& bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), 0);
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
  return packed;
}

class DataDoor : public testing::Test {
protected:
  std::string gzip(const std::string& bytes) const {
    gzFile file = gzopen((folder / ".packed").c_str(), "wb1");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return folder.read(".packed");
  }

  static Ids idsOf(const Files& files, int idBytes = 0) {
    Ids all;
    const auto add = [&](std::span<const int32_t> ids, bool /*ends*/) {
      all.insert(all.end(), ids.begin(), ids.end());
    };
    readTokens(files, nullptr, add, idBytes);
    return all;
  }

  static std::string textOf(const Files& files) {
    const Ids ids = idsOf(files);
    return {ids.begin(), ids.end()};
  }

  TextData open(const std::string& name, const std::string& content) const {
    return {folder.write(name, content), {1, 2}};
  }

  /// A new folder with these files, each of which holds its name unless it has a content.
  fs::path filled(const std::vector<std::string>& names,
                  const std::map<std::string, std::string>& contents = {}) {
    const fs::path root = folder / std::to_string(++folders);
    for (const std::string& name : names) {
      fs::create_directories((root / name).parent_path());
      folder.write((root / name).string(),
                   contents.contains(name) ? contents.at(name) : name + " ");
    }
    return root;
  }

  ScratchFiles folder;
  int folders = 0;
};

TEST_F(DataDoor, ReadsGzipAndZstdUnderAnyName) {
  std::string text;
  for (int line = 0; line < 30'000; ++line)
    text += fmt::format("é {}\n", line * 7919);
  const uint64_t plain = open("a.txt", text).fingerprint();
  const std::string start = text.substr(0, 1 << 16);
  const std::string rest = text.substr(start.size());
  for (const std::string& packed : {gzip(text), zstd(text), gzip(start) + gzip("") + gzip(rest),
                                    zstd(start) + zstd(rest), gzip("\xef\xbb\xbf" + text)}) {
    EXPECT_TRUE(textOf(folder.write("packed.txt", packed)) == text);
    EXPECT_EQ(open("packed.gz", packed).fingerprint(), plain);
    EXPECT_REFUSED("cut short", open("cut.gz", packed.substr(0, packed.size() - 1)));
    EXPECT_REFUSED("is a damaged", open("longer.gz", packed + "more text"));
  }
  EXPECT_EQ(open("a.json.zst", zstd(R"([{"text": "ab"}, {"text": "cd"}])")).counts().documents, 2);
  EXPECT_THAT(idsOf(folder.write("a.bin.gz", gzip(bytesOf<uint16_t>({1, 999})))),
              ElementsAre(1, 999));
  EXPECT_REFUSED("compressed again", open("a.gz.gz", gzip(gzip(text))));
  EXPECT_REFUSED("is empty", open("a.gz", gzip("")));
}

TEST_F(DataDoor, RefusesOtherFormatsByNameWhateverTheyAreCalled) {
  const std::string body = "\0\0\0\0\0\0\x80\xff and more of the body"s;
  const std::map<std::string, std::string> files = {
      {"Parquet", "PAR1\x15\x04" + body},
      {"NumPy", "\x93NUMPY\x01" + body},
      {"PNG", "\x89PNG\r\n\x1a\n" + body},
      {"zip", "PK\3\4" + body},
      {"xz", "\xfd\x37zXZ" + body},
      {"tar", std::string(257, 0).replace(0, 5, "a.txt") + "ustar" + body},
      {"PDF", "%PDF-1.4\n1 0 obj"},
      {"Git LFS", "version https://git-lfs.example/spec/v1\noid sha256:0\n"},
      {"CSV", "id,text\n1,\"Hello, you\"\n"}};
  for (const auto& [format, content] : files) {
    for (const char* name : {"data", "data.txt", "data.bin", "data.jsonl"})
      EXPECT_REFUSED(format, open(name, content)) << name;
    EXPECT_REFUSED(format, open("data.gz", gzip(content)));
  }
  EXPECT_REFUSED("CSV", open("a.CSV", "no,header\nat,all\n"));
  EXPECT_REFUSED("CSV", open("a.txt", "\xef\xbb\xbf\"prompt\";\"completion\"\r\na;b\r\n"));
  for (const char* header : {"Id,Text,Label", "id, text", ",title,body", "id\ttext"})
    EXPECT_REFUSED("CSV", open("table", header + "\n1,a\n"s)) << header;
  EXPECT_REFUSED("offset 6 is not UTF-8", open("unknown", "abcdef\xff" + body));
  EXPECT_REFUSED("is binary", open("zeros.txt", std::string(1 << 17, 'a') + std::string(9999, 0)));
  EXPECT_REFUSED("holds tensors", open("rows", TensorFile().add("x", "I32", {1}, Ids(1)).bytes()));
}

TEST_F(DataDoor, TextThatOnlyResemblesAnotherFormatIsText) {
  for (const std::string& text :
       {"PAR1 is a receptor."s, "GGUF is a format."s, "[1] A footnote."s, "{Braces} first."s,
        R"([{"name": "JSON to learn as it is"}])"s, "Well, text, I suppose.\nYes, it is, too.\n"s,
        "A stray\0 NUL, \x1b[31mcolours\x1b[0m\r\n"s})
    EXPECT_EQ(textOf(folder.write("a.txt", text)), text);
  EXPECT_REFUSED("and has \"name\"", open("records", "{\"name\": \"a\"}\n"));
}

TEST_F(DataDoor, BytesAreThoseOfTheTextInUtf8) {
  const uint64_t plain = open("a.txt", "aéb").fingerprint();
  EXPECT_EQ(open("b.txt", "\xef\xbb\xbf"s + "aéb").fingerprint(), plain);
  EXPECT_EQ(open("c.txt", "\xff\xfe\x61\0\xe9\0b\0"s).fingerprint(), plain);
  EXPECT_REFUSED("line 2: the byte 0xe9", open("d.txt", "a\n\xe9!"));
  EXPECT_REFUSED("no text", open("e.txt", "\xef\xbb\xbf"));
}

TEST_F(DataDoor, BareIdsThatLookWiderNeedTheirWidth) {
  for (const Ids& ids :
       {Ids{464, 2068, 7586, 21831, 0, 625, 262, 13},
        Ids{128000, 791, 4062, 70000, 9, 13, 200018, 1}, Ids{0, 1, 2, 3, 3, 1, 0, 2}}) {
    const auto wide = folder.write("wide.bin", bytesOf<uint32_t>(ids));
    EXPECT_REFUSED("--token-dtype uint32", TextData(wide, {1, 2}));
    EXPECT_EQ(idsOf(wide, 4), ids);
    EXPECT_EQ(TextData(wide, {1, 2}, {.idBytes = 4}).counts().tokens, 8);
    EXPECT_EQ(TextData(wide, {1, 2}, {.idBytes = 2}).counts().tokens, 16);
    const auto widest = folder.write("widest.bin", bytesOf<int64_t>(ids));
    EXPECT_REFUSED("--token-dtype uint64", idsOf(widest));
    EXPECT_EQ(idsOf(widest, 8), ids);
    if (std::ranges::max(ids) <= UINT16_MAX)
      EXPECT_EQ(idsOf(folder.write("narrow.bin", bytesOf<uint16_t>(ids))), ids);
  }
  EXPECT_REFUSED("holds text", open("a.bin", "Text that is called a token file"));
  EXPECT_THAT(idsOf(folder.write("a.bin", "\x89PNG"), 1), ElementsAre(0x89, 'P', 'N', 'G'));
  EXPECT_REFUSED("not 3", idsOf(folder / "a.bin", 3));
}

TEST_F(DataDoor, OurTokenFileIsCheckedWholeWhereverItsChecksumsPartsEnd) {
  const fs::path file = folder / "a.bin";
  const auto check = [&](const fs::path& source) {
    const TextCounts counts = writeTokenFile(source, nullptr, file);
    EXPECT_EQ(verifyTokenFile(file).tokens, counts.tokens);
    std::string bytes = folder.read("a.bin");
    bytes.replace(bytes.size() - 48, 32, 32, 0);
    EXPECT_REFUSED("contents do not match", open("zeroed.bin", bytes));
  };
  for (const int size : {65536 - 72, 65536 - 64, 65536 - 56, 200'000})
    check(folder.write("a.txt", std::string(size, 'a')));
  for (const int extra : {0, 8}) {
    std::string lines = fmt::format(R"({{"text": "{}"}})", std::string(8 + extra, 'a'));
    for (int line = 0; line < 9000; ++line)
      lines += R"({"text": "abcd"})";
    check(folder.write("a.jsonl", lines));
  }
}

TEST_F(DataDoor, AFolderStandsForAllItsText) {
  const fs::path root = filled(
      {"a.txt", "a.txt.gz", "b.MD", "c.txt.zst", "d/wiki_00", "e.png", ".git/x.txt", "_SUCCESS"},
      {{"a.txt.gz", gzip("a.txt ")},
       {"c.txt.zst", zstd("c ")},
       {"e.png", "\x89PNG\0\0"s},
       {"_SUCCESS", ""}});
  fs::create_directory_symlink(filled({"linked.txt"}), root / "f");
  fs::create_directory_symlink(root / "d", root / "a-link");
  fs::create_directory_symlink(root, root / "d/loop");
  EXPECT_EQ(textOf(root), "a.txt b.MD c d/wiki_00 linked.txt ");
  fs::create_directory_symlink(folder / "unmounted", root / "g");
  EXPECT_REFUSED("No such file", textOf(root));

  EXPECT_EQ(textOf(filled({"a.json", "b.jsonl", "README.md", "LICENSE", "info.json", "make.py"},
                          {{"a.json", R"([{"text": "a"}])"},
                           {"b.jsonl", R"({"text": "b"})"},
                           {"info.json", R"({"features": {"text": "string"}})"}})),
            "ab");
  EXPECT_REFUSED("such as", textOf(filled({"README.md", "main.py"})));
  EXPECT_REFUSED("CSV", textOf(filled({"a.txt", "b.csv"})));
}

TEST_F(DataDoor, AFolderWithFilesToHoldOutIsRefused) {
  for (const char* name : {"test.txt", "Test.txt", "dev.txt", "eval.md", "VAL/0.txt"}) {
    EXPECT_REFUSED("meant to be held out", textOf(filled({"Train_0.txt", name}))) << name;
    EXPECT_REFUSED("meant to be held out", textOf(filled({"corpus.txt", name}))) << name;
  }
  EXPECT_REFUSED("meant to be held out", textOf(filled({"webTrain.txt", "webTestSet.txt"})));
  for (const char* name : {"the-turing-test.txt", "device.txt", "contest.txt"})
    EXPECT_EQ(listDataFiles(filled({"corpus.txt", name})).size(), 2);
  EXPECT_EQ(listDataFiles(filled({"val_0.txt", "val_1.txt"})).size(), 2);
}

} // namespace
} // namespace ingot::test
