#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/toy_program.h"

#include <ingot/data.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using Ids = std::vector<int32_t>;

template <class Element> std::vector<Element> valuesOf(const Batch& batch, std::string_view name) {
  const auto bytes = std::ranges::find(batch, name, &Feed::name)->bytes;
  const auto* first = reinterpret_cast<const Element*>(bytes.data());
  return {first, first + (bytes.size() / sizeof(Element))};
}

template <class Element = int32_t>
std::vector<Element> read(const Data& data, int64_t index, std::string_view name) {
  BatchBuffer buffer;
  data.read(index, buffer);
  return valuesOf<Element>(buffer.batch(), name);
}

/// The labels of one pass that are not padding.
Ids labelsOf(const Data& data) {
  Ids labels;
  for (const Batch& batch : data) {
    std::ranges::copy_if(valuesOf<int32_t>(batch, "labels"), std::back_inserter(labels),
                         [](int32_t label) { return label != -100; });
  }
  return labels;
}

Ids range(int32_t begin, int32_t end) {
  Ids values(end - begin);
  std::iota(values.begin(), values.end(), begin);
  return values;
}

class TextDataTest : public testing::Test {
protected:
  /// A file of the ids [begin, end), so that a token tells its offset.
  std::filesystem::path counting(int begin, int end) const {
    std::string bytes;
    for (const int32_t id : range(begin, end))
      bytes += {static_cast<char>(id), '\0'};
    return folder.write(std::to_string(begin) + ".bin", bytes);
  }

  ScratchFiles folder;
};

TEST_F(TextDataTest, DrawsEveryWindowOfTheTrainingPartAndNoOther) {
  const TextData data(counting(0, 200), {2, 3}, {.heldOut = 0.25});
  std::set<int32_t> starts;
  for (int64_t index = 0; index < 1500; ++index) {
    const Ids ids = read(data, index, "ids");
    const int32_t a = ids[0];
    const int32_t b = ids[3];
    ASSERT_EQ(ids, (Ids{a, a + 1, a + 2, b, b + 1, b + 2}));
    ASSERT_EQ(read(data, index, "labels"), (Ids{a + 1, a + 2, a + 3, b + 1, b + 2, b + 3}));
    starts.insert({a, b});
  }
  EXPECT_THAT(starts, ElementsAreArray(range(0, 147)));
  EXPECT_EQ(labelsOf(data.heldOut()), range(151, 199));
}

TEST_F(TextDataTest, ABatchDependsOnSeedAndIndexAlone) {
  const auto file = counting(0, 256);
  const TextData data(file, {4, 3}, {.seed = 1});
  const Ids expected = read(TextData(file, {4, 3}, {.seed = 1}), 7, "ids");
  EXPECT_NE(read(data, 8, "ids"), expected);
  EXPECT_EQ(read(data, 7, "ids"), expected);
  EXPECT_NE(read(TextData(file, {4, 3}, {.seed = 2}), 7, "ids"), expected);
}

TEST_F(TextDataTest, EvaluatesEachWholeWindowOnceWhateverTheBatchSize) {
  for (const int64_t batch : {1, 2, 3, 7, 50}) {
    EXPECT_EQ(labelsOf(TextData(counting(0, 36), {batch, 5}).inOrder()), range(1, 36));
    EXPECT_EQ(labelsOf(TextData(counting(0, 35), {batch, 5}).inOrder()), range(1, 31));
  }
  BatchBuffer buffer;
  EXPECT_EQ(TextData(counting(0, 36), {3, 5}).inOrder().read(2, buffer), 5);
}

TEST_F(TextDataTest, JoinsFiles) {
  const TextData data({counting(0, 4), counting(4, 5), counting(5, 250)}, {2, 8});
  EXPECT_EQ(labelsOf(data.inOrder()), range(1, 249));
}

TEST_F(TextDataTest, TakesItsShapeFromAProgram) {
  int batches = 0;
  for (const Batch& batch : TextData(counting(0, 19), pack(toyTraining()))) {
    EXPECT_EQ(valuesOf<int32_t>(batch, "ids").size(), 6);
    ++batches;
  }
  EXPECT_EQ(batches, 3);
  EXPECT_REFUSED("no input 'ids'", TextData(counting(0, 19), pack(toyInputs())));
}

TEST_F(TextDataTest, CapsTheHeldOutTail) {
  const TextData data(counting(0, 200), {1, 3}, {.heldOut = 0.5, .maxHeldOut = 10});
  EXPECT_EQ(labelsOf(data.heldOut()), range(191, 200));
}

TEST_F(TextDataTest, RefusesWhatItCannotTrainOn) {
  const auto open = [](const Files& files, const TextOptions& options = {}) {
    return TextData(files, {2, 8}, options);
  };
  EXPECT_REFUSED("No such file", open(folder / "missing.txt"));
  EXPECT_REFUSED("holds no .txt", open(folder.path()));
  EXPECT_REFUSED("empty.txt' is empty", open({counting(0, 99), folder.write("empty.txt", "")}));
  EXPECT_REFUSED("it has 8 bytes, and a sequence of 8 needs 9",
                 open(folder.write("a", "abcdefgh")));
  EXPECT_EQ(open(counting(0, 9)).size(), 1);
  EXPECT_REFUSED("72 tokens would train and 8 be held out",
                 open(counting(0, 80), {.heldOut = 0.1}));
  EXPECT_REFUSED("too short to split", open(counting(0, 80), {.heldOut = 0.9}));
  EXPECT_REFUSED("in [0, 1)", open(counting(0, 80), {.heldOut = 1}));
  EXPECT_REFUSED("TextOptions::heldOut", open(counting(0, 80)).heldOut());
  EXPECT_REFUSED("byte 65 at offset 55",
                 open(folder.write("a", std::string(55, '0') + "A"), {.vocabulary = 65}));
}

TEST(RandomTokens, CoverTheVocabularyAndLabelsRunOneAhead) {
  const RandomTokens data({2, 100}, 7, 1);
  const Ids ids = read(data, 0, "ids");
  const Ids labels = read(data, 0, "labels");
  EXPECT_THAT(std::set(ids.begin(), ids.end()), ElementsAreArray(range(0, 7)));
  EXPECT_TRUE(std::equal(ids.begin() + 101, ids.end(), labels.begin() + 100));
  EXPECT_NE(read(data, 1, "ids"), ids);
  EXPECT_NE(read(RandomTokens({2, 100}, 7, 2), 0, "ids"), ids);
}

class MemoryDataTest : public testing::Test {
protected:
  /// The values of "y" that are not padding, in one of the passes.
  static Ids pass(const MemoryData& data, int64_t number) {
    Ids samples;
    BatchBuffer buffer;
    for (int64_t i = 0; i < data.size(); ++i) {
      const int64_t count = data.read((number * data.size()) + i, buffer);
      std::copy_n(valuesOf<int32_t>(buffer.batch(), "y").begin(), count,
                  std::back_inserter(samples));
    }
    return samples;
  }

  const Program program = pack(toyInputs());
  const Ids y = range(0, 6);
  const std::vector<float> x = {0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5};
};

TEST_F(MemoryDataTest, EveryPassHoldsEachSampleOnceInANewOrder) {
  for (const int32_t count : {1, 2, 3, 4, 5, 15, 16, 17, 64, 1000}) {
    const Ids samples = range(0, count);
    Ids shuffled = pass(MemoryData({{"y", samples}}, program, {.mask = "mask"}), 3);
    std::ranges::sort(shuffled);
    EXPECT_EQ(shuffled, samples);
  }
  const Ids samples = range(0, 40);
  const MemoryData data({{"y", samples}}, program);
  EXPECT_NE(pass(data, 0), samples);
  EXPECT_NE(pass(data, 0), pass(data, 1));
  EXPECT_NE(pass(data, 0), pass(MemoryData({{"y", samples}}, program, {.seed = 1}), 0));
}

TEST_F(MemoryDataTest, ArraysStayInStep) {
  for (const Batch& batch : MemoryData({{"x", x}, {"y", y}}, program, {.mask = "mask"})) {
    for (int row = 0; row < 4; ++row)
      EXPECT_EQ(valuesOf<float>(batch, "x")[(2 * row) + 1],
                valuesOf<int32_t>(batch, "y")[row] + 0.5);
  }
}

TEST_F(MemoryDataTest, ALastPartialBatchIsMaskedOrLeftOut) {
  const MemoryData data({{"y", y}}, program, {.shuffle = false, .mask = "mask"});
  EXPECT_EQ(data.size(), 2);
  EXPECT_THAT(read<float>(data, 0, "mask"), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(read<float>(data, 1, "mask"), ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(read(data, 1, "y"), ElementsAre(4, 5, 4, 5));
  EXPECT_EQ(pass(MemoryData({{"y", y}}, program, {.shuffle = false}), 1), range(0, 4));
}

TEST_F(MemoryDataTest, RefusesArraysThatDoNotFitTheProgram) {
  const auto open = [&](const Batch& arrays, const char* mask = "") {
    return MemoryData(arrays, program, {.mask = mask});
  };
  const Ids three = range(0, 3);
  EXPECT_REFUSED("at least one array", open({}));
  EXPECT_REFUSED("no input 'z'", open({{"z", y}}));
  EXPECT_REFUSED("is f32, but it is fed i32", open({{"x", y}}));
  EXPECT_REFUSED("11 elements", open({{"x", std::span(x).first(11)}}));
  EXPECT_REFUSED("'y' has 3 samples", open({{"x", x}, {"y", three}}));
  EXPECT_REFUSED("3 samples do not fill a batch of 4", open({{"y", three}}));
  EXPECT_REFUSED("the mask 'x' must be", open({{"y", y}}, "x"));
  EXPECT_REFUSED("both an array and the mask", open({{"mask", x}}, "mask"));
}

} // namespace
} // namespace ingot::test
