// Any change of the data is noticed, between runs and within one.

#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/tensor_file.h"
#include "tests/runtime/toy_program.h"

#include <ingot/tensor_data.h>
#include <ingot/token_file.h>
#include <sys/resource.h>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Ids = std::vector<int32_t>;

class DataChanges : public testing::Test {
protected:
  static std::string letters(size_t count) {
    std::string text(count, 0);
    for (size_t at = 0; at < count; ++at)
      text[at] = static_cast<char>('a' + (at % 23));
    return text;
  }

  fs::path tensors(const Ids& values) const {
    return folder.write("a.safetensors",
                        TensorFile().add("y", "I32", {std::ssize(values)}, values).bytes());
  }

  static void readAll(const Data& data) {
    BatchBuffer buffer;
    for (int64_t index = 0; index < data.size(); ++index)
      data.read(index, buffer);
  }

  ScratchFiles folder;
  const std::vector<TensorInfo> inputs = {{"y", i32, {4}}};
};

TEST_F(DataChanges, OneByteOfLargeDataChangesTheFingerprint) {
  // Release 0.1 took 256 Ki items of every 272 Ki, and this lies in a gap.
  constexpr size_t kItems = 17 << 20;
  constexpr size_t kEdited = (1 << 18) + 4000;
  std::string text = letters(kItems);
  Ids values(kItems / sizeof(int32_t));
  const Program program = pack(toyInputs());
  const auto check = [](const auto& open, const auto& edit) {
    const uint64_t before = open().fingerprint();
    EXPECT_TRUE(open().matches(before));
    edit();
    EXPECT_FALSE(open().matches(before));
  };
  const auto editText = [&] { ++text[kEdited]; };
  const auto editValues = [&] { ++values[kEdited / sizeof(int32_t)]; };
  check([&] { return TextData(folder.write("a.txt", text), {1, 2}); }, editText);
  check([&] { return TextData(folder.write("a.bin", text), {1, 2}, {.idBytes = 1}); }, editText);
  check([&] { return TensorData(tensors(values), inputs); }, editValues);
  check([&] { return MemoryData({{"y", values}}, program); }, editValues);
}

TEST_F(DataChanges, AFileThatChangesInUseIsNamedAndTheFingerprintStays) {
  const fs::path text = folder / "a.txt";
  const std::vector<std::function<void(const fs::path&)>> edits = {
      [](const fs::path& file) { fs::resize_file(file, 0); },
      [](const fs::path& file) { std::ofstream(file, std::ios::app) << "more"; },
      [](const fs::path& file) {
        const auto time = fs::last_write_time(file);
        std::fstream(file).seekp(-1, std::ios::end).put('!');
        fs::last_write_time(file, time);
      }};
  for (const auto& edit : edits) {
    const auto check = [&](const fs::path& file, const Data& data) {
      const uint64_t before = data.fingerprint();
      edit(file);
      EXPECT_THAT(errorOf<Error>([&] { readAll(data); }),
                  HasSubstr(file.string() + "' was changed while in use"));
      EXPECT_EQ(data.fingerprint(), before);
    };
    folder.write("a.txt", letters(100));
    writeTokenFile(text, nullptr, folder / "a.bin");
    check(text, TextData(text, {1, 2}));
    check(folder / "a.bin", TextData(folder / "a.bin", {1, 2}));
    fs::remove(folder / "a.bin");
    const fs::path bare = folder.write("bare.bin", letters(100));
    check(bare, TextData(bare, {1, 2}, {.idBytes = 2}));
    const fs::path samples = tensors(Ids(100));
    check(samples, TensorData(samples, inputs));
  }
}

TEST_F(DataChanges, AFileThatIsRenamedOrReplacedIsStillReadAsItWas) {
  const fs::path file = folder.write("a.txt", "abc");
  const TextData data(file, {1, 2});
  fs::permissions(file, fs::perms::owner_read);
  fs::rename(folder.write("b.txt", "other text"), file);
  BatchBuffer buffer;
  data.read(0, buffer);
  EXPECT_EQ(buffer.batch().front().bytes.front(), std::byte{'a'});
}

TEST_F(DataChanges, ACorpusMayHaveMoreFilesThanCanBeOpen) {
  for (int file = 100; file < 300; ++file)
    folder.write(std::to_string(file) + ".txt", "abc");
  rlimit before = {};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few = {64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  EXPECT_THAT(errorOf<Error>([&] {
                const TextData data = TextData(folder.path(), {1, 2}).inOrder();
                readAll(data);
                folder.write("299.txt", "abd");
                readAll(data);
              }),
              HasSubstr("299.txt' was changed"));
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(DataChanges, TheFingerprintsOfTheFirstReleaseStillMatch) {
  const auto text = folder.write("a.txt", letters(40'000));
  const auto records = folder.write("a.jsonl", "{\"text\": \"abc\"}\n{\"text\": \"defg\"}\n");
  const auto bare = folder.write("a.bin", letters(40'000));
  const Ids values = {3, 1, 4, 1, 5, 9, 2, 6, 5};
  // The values are what that release's `fingerprint` returns for the same data.
  EXPECT_TRUE(TextData(text, {2, 3}, {.seed = 1, .heldOut = 0.1}).matches(0x5f7d18aa7d2bfe1c));
  EXPECT_FALSE(TextData(text, {2, 3}, {.seed = 2, .heldOut = 0.1}).matches(0x5f7d18aa7d2bfe1c));
  EXPECT_TRUE(TextData(records, {2, 3, true}).matches(0x922f72b5cee49963));
  EXPECT_TRUE(TextData(bare, {2, 3}, {.idBytes = 2}).matches(0x8fecad5419d6bcdb));
  EXPECT_TRUE(TextData(bare, {2, 3}, {.seed = 1, .heldOut = 0.1, .idBytes = 1})
                  .matches(0x5f7d18aa7d2bfe1c));
  EXPECT_TRUE(TextData("fixtures/tokens_v1.bin", {2, 3}).matches(0x429cf30c8e418d59));
  EXPECT_TRUE(TensorData(tensors(values), inputs).matches(0x9a8da2362736f9f7));
  EXPECT_TRUE(MemoryData({{"y", values}}, pack(toyInputs())).matches(0x4ed127f60c9282aa));
}

} // namespace
} // namespace ingot::test
