// TextData with weights, and with a number of epochs.

#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/token_rows.h"

namespace ingot::test {
namespace {

class MixedText : public testing::Test {
protected:
  /// The labels of the first micro-batches, without marks between them.
  static std::string labels(const Data& data, int64_t batches) {
    std::string text;
    for (int64_t index = 0; index < batches; ++index) {
      for (const int32_t id : inputOf(data, index, "labels"))
        text += id == kIgnored ? '_' : static_cast<char>(id);
    }
    return text;
  }

  static std::string sorted(std::string text) {
    std::ranges::sort(text);
    return text;
  }

  ScratchFiles folder;
  const Files files = {folder.write("a.txt", ".abcdefghijklmnopqrst"),
                       folder.write("b.jsonl", R"({"text":".A"} {"text":".B"} {"text":".C"})")};
};

TEST_F(MixedText, EachBatchHasTheSharesAndEachSourceItsOwnEpochs) {
  const std::string drawn = labels(TextData(files, {4, 1}, {.weights = {0.75, 0.25}}), 30);
  std::string capitals;
  for (size_t at = 0; at < drawn.size(); at += 4) {
    std::ranges::copy_if(drawn.substr(at, 4), std::back_inserter(capitals), isupper);
    ASSERT_EQ(capitals.size(), (at / 4) + 1);
  }
  for (size_t at = 0; at < capitals.size(); at += 3)
    EXPECT_EQ(sorted(capitals.substr(at, 3)), "ABC");
  EXPECT_EQ(labels(TextData(files, {4, 1}, {.weights = {3, 1}}), 30), drawn);
  EXPECT_NE(labels(TextData(files, {4, 1}, {.seed = 1, .weights = {3, 1}}), 30), drawn);
}

TEST_F(MixedText, TheTailOfEachSourceIsHeldOut) {
  const TextData data(files, {2, 1}, {.heldOut = 0.2, .weights = {1, 5}});
  EXPECT_EQ(spell(data.heldOut(), "labels"), "rs|tC|");
  EXPECT_EQ(labels(data, 200).find_first_of("rstC"), std::string::npos);
}

TEST_F(MixedText, RefusesWeightsThatDoNotFit) {
  EXPECT_REFUSED("each of the 2 files", TextData(files, {1, 1}, {.weights = {1}}));
  EXPECT_REFUSED("never drawn", TextData(files, {1, 1}, {.weights = {1, 0}}));
  EXPECT_REFUSED("never drawn", TextData(files, {1, 1}, {.weights = {1, 1e-7}}));
}

TEST_F(MixedText, EpochsSeeEachTokenOnceAndEndInPadding) {
  const std::string drawn = labels(TextData(files.paths[0], {3, 2}, {.epochs = 2}), 8);
  EXPECT_EQ(sorted(drawn.substr(0, 20)), "abcdefghijklmnopqrst");
  EXPECT_EQ(sorted(drawn.substr(20, 20)), "abcdefghijklmnopqrst");
  EXPECT_NE(drawn.substr(0, 20), drawn.substr(20, 20));
  EXPECT_EQ(drawn.substr(40), "________");
}

} // namespace
} // namespace ingot::test
