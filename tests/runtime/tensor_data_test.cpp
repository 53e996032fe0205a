#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/tensor_file.h"

#include <ingot/tensor_data.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace ingot::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Ids = std::vector<int32_t>;
using Inputs = std::vector<TensorInfo>;

/// An input's elements in the micro-batches [first, first + count).
template <class Element = int32_t>
std::vector<Element> read(const Data& data, std::string_view name, int64_t first = 0,
                          int64_t count = 1) {
  std::vector<Element> values;
  BatchBuffer buffer;
  for (int64_t index = first; index < first + count; ++index) {
    data.read(index, buffer);
    const auto bytes = std::ranges::find(buffer.batch(), name, &Feed::name)->bytes;
    const auto* begin = reinterpret_cast<const Element*>(bytes.data());
    values.insert(values.end(), begin, begin + (bytes.size() / sizeof(Element)));
  }
  return values;
}

Ids range(int32_t begin, int32_t end) {
  Ids values(end - begin);
  std::iota(values.begin(), values.end(), begin);
  return values;
}

class TensorDataTest : public testing::Test {
protected:
  /// Sample i of [begin, end) has the "labels" i and the "x" {i, -i}.
  std::filesystem::path counting(int begin, int end) const {
    const Ids numbers = range(begin, end);
    std::vector<double> x;
    for (const double number : numbers)
      x.insert(x.end(), {number, -number});
    return write(std::to_string(begin),
                 TensorFile()
                     .add("unused", "U8", {1}, std::vector<uint8_t>{7})
                     .add("labels", "I64", {end - begin},
                          std::vector<int64_t>(numbers.begin(), numbers.end()))
                     .add("x", "F64", {end - begin, 2}, x));
  }

  std::filesystem::path write(const std::string& name, const TensorFile& file) const {
    return folder.write(name + ".safetensors", file.bytes());
  }

  Inputs inputs = {{"x", f32, {4, 2}}, {"labels", i32, {4}}};
  ScratchFiles folder;
};

TEST_F(TensorDataTest, EachPassVisitsAllFilesSamplesOnceInAnOrderOfItsOwn) {
  const Files files = {counting(0, 7), counting(7, 10)};
  const TensorData data(files, inputs, {.seed = 1});
  const Ids labels = read(data, "labels", 0, 5);
  const Ids first(labels.begin(), labels.begin() + 10);
  const Ids second(labels.begin() + 10, labels.end());
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(range(0, 10)));
  EXPECT_THAT(second, testing::UnorderedElementsAreArray(range(0, 10)));
  EXPECT_NE(first, second);
  const Values x = read<float>(data, "x", 0, 5);
  for (size_t i = 0; i < labels.size(); ++i)
    EXPECT_EQ(x[(2 * i) + 1], -labels[i]);

  std::ranges::reverse(inputs);
  EXPECT_EQ(read(TensorData(files, inputs, {.seed = 1}), "labels", 4), read(data, "labels", 4));
  EXPECT_NE(read(TensorData(files, inputs, {.seed = 2}), "labels", 0, 5), labels);
}

TEST_F(TensorDataTest, TheTailIsHeldOutAndItsLastBatchMasked) {
  const Files files = counting(0, 20);
  const TensorData unmasked(files, inputs, {.heldOut = 0.3});
  EXPECT_THAT(read(unmasked, "labels", 0, 20), Each(testing::Lt(14)));
  EXPECT_EQ(unmasked.heldOut().size(), 1);
  EXPECT_EQ(unmasked.heldOut().samplesLeftOut(), 2);

  const TensorData labelled(files, inputs, {.heldOut = 0.3, .labels = "labels"});
  EXPECT_THAT(read(labelled.heldOut(), "labels", 1), ElementsAre(18, 19, -100, -100));

  inputs.push_back({kSampleWeights, f32, {4}});
  const TensorData weighed = TensorData(files, inputs, {.heldOut = 0.5, .maxHeldOut = 6}).heldOut();
  EXPECT_THAT(read(weighed, "labels", 0, 2), ElementsAre(14, 15, 16, 17, 18, 19, 18, 19));
  EXPECT_THAT(read<float>(weighed, kSampleWeights, 1), ElementsAre(1, 1, 0, 0));
  BatchBuffer buffer;
  EXPECT_EQ(weighed.read(1, buffer), 2);
}

TEST_F(TensorDataTest, TypesAreConverted) {
  const auto path = write("types", TensorFile()
                                       .add("flag", "BOOL", {1}, std::vector<uint8_t>{1})
                                       .add("half", "F16", {1}, std::vector<uint16_t>{0xc100})
                                       .add("brain", "BF16", {1}, std::vector<uint16_t>{0x3fc0})
                                       .add("small", "I8", {1}, std::vector<int8_t>{-3})
                                       .add("wide", "U16", {1}, std::vector<uint16_t>{65535})
                                       .add(kSampleWeights, "F32", {1}, Values{0.25}));
  const TensorData data(path, {{"flag", boolean, {1}},
                               {"half", f32, {1}},
                               {"brain", f32, {1}},
                               {"small", i32, {1}},
                               {"wide", i32, {1}},
                               {kSampleWeights, f32, {1}}});
  EXPECT_THAT(read<uint8_t>(data, "flag"), ElementsAre(1));
  EXPECT_THAT(read<float>(data, "half"), ElementsAre(-2.5));
  EXPECT_THAT(read<float>(data, "brain"), ElementsAre(1.5));
  EXPECT_THAT(read(data, "small"), ElementsAre(-3));
  EXPECT_THAT(read(data, "wide"), ElementsAre(65535));
  EXPECT_THAT(read<float>(data, kSampleWeights), ElementsAre(0.25));
}

TEST_F(TensorDataTest, OneChangedValueChangesTheFingerprint) {
  const auto fingerprint = [&](const std::string& name, const Ids& labels) {
    const auto path = write(name, TensorFile().add("labels", "I32", {1000}, labels));
    return TensorData(path, {inputs.back()}).fingerprint();
  };
  Ids labels = range(0, 1000);
  const uint64_t original = fingerprint("a", labels);
  EXPECT_EQ(fingerprint("b", labels), original);
  labels[517] = 0;
  EXPECT_NE(fingerprint("c", labels), original);
}

TEST_F(TensorDataTest, LabelsThatCopyTheIdsAreRefused) {
  const auto open = [&](const Ids& ids, const Ids& labels) {
    const TensorFile file =
        TensorFile().add("ids", "I32", {2, 4}, ids).add("labels", "I32", {2, 4}, labels);
    return TensorData(write("rows", file), {{"ids", i32, {2, 4}}, {"labels", i32, {2, 4}}});
  };
  EXPECT_REFUSED("would learn to copy", open(range(0, 8), range(0, 8)));
  EXPECT_REFUSED("would learn to copy", open(range(0, 8), {-100, 1, 2, 3, 4, 5, -100, -100}));
  EXPECT_EQ(open(range(0, 8), range(1, 9)).samples(), 2);
  EXPECT_EQ(open(Ids(8, 5), Ids(8, 5)).samples(), 2);
}

TEST_F(TensorDataTest, BadFilesAreRefusedByName) {
  const auto open = [&](const std::string& type, const Shape& shape, const auto& labels) {
    const TensorFile file =
        TensorFile().add("x", "F32", {2, 2}, Values(4)).add("labels", type, shape, labels);
    return TensorData(write("bad", file), inputs);
  };
  EXPECT_REFUSED("has the type F32, but the model takes i32", open("F32", {2}, Values(2)));
  EXPECT_REFUSED("the shape [2,1], but the model takes i32 [samples]", open("I32", {2, 1}, Ids(2)));
  EXPECT_REFUSED("the shape []", open("I32", {}, Ids(1)));
  EXPECT_REFUSED("3 samples of 'labels', but 2 of 'x'", open("I32", {3}, Ids(3)));
  EXPECT_REFUSED("has no samples", open("I32", {0}, Ids()));
  EXPECT_REFUSED("sample 1 of 'labels'",
                 read(open("I64", {2}, std::vector<int64_t>{0, int64_t{1} << 31}), "x"));
  EXPECT_REFUSED("lacks the tensor 'labels'", TensorData(write("empty", {}), inputs));
  EXPECT_REFUSED("not a sound safetensors file", TensorData(folder.write("text", "hello"), inputs));

  const Files three = counting(0, 3);
  EXPECT_REFUSED("too short to split", TensorData(three, inputs, {.heldOut = 0.9}));
  EXPECT_REFUSED("do not fill a batch of 4", TensorData(three, inputs).inOrder());
  EXPECT_REFUSED("no part of", TensorData(three, inputs).heldOut());
  EXPECT_REFUSED("must be an i32 input", TensorData(three, inputs, {.labels = "x"}));
  EXPECT_REFUSED("cannot fill both", TensorData(three, {inputs[0], {"labels", i32, {5}}}));
  EXPECT_REFUSED("no rows", TensorData(three, {{"x", f32, {}}}));
}

TEST(RandomData, FillsEachRangeWhateverTheOrderOfTheInputs) {
  Inputs inputs = {{"ids", i32, {200}},
                   {"x", f32, {200}},
                   {"mask", boolean, {200}},
                   {kSampleWeights, f32, {200}}};
  const InputRanges ranges = {{"ids", {-1, 3}}, {"x", {2, 4}}};
  const RandomData data(inputs, ranges, 1);
  const Ids ids = read(data, "ids");
  EXPECT_THAT(std::set(ids.begin(), ids.end()), ElementsAre(-1, 0, 1, 2));
  const auto [least, most] = std::ranges::minmax(read<float>(data, "x"));
  EXPECT_TRUE(least >= 2 && least < 2.2 && most > 3.8 && most < 4) << least << " " << most;
  EXPECT_NEAR(std::ranges::count(read<uint8_t>(data, "mask"), 1), 100, 35);
  EXPECT_THAT(read<float>(data, kSampleWeights), Each(1));
  EXPECT_NE(read(data, "ids", 1), ids);
  EXPECT_NE(read(RandomData(inputs, ranges, 2), "ids"), ids);
  std::ranges::reverse(inputs);
  EXPECT_EQ(read(RandomData(inputs, ranges, 1), "ids"), ids);

  EXPECT_REFUSED("what the i32 input 'ids' may hold", RandomData(inputs, {}));
  EXPECT_REFUSED("from [3, 3)", RandomData(inputs, {{"ids", {3, 3}}}));
  EXPECT_REFUSED("from [0, 2.5)", RandomData(inputs, {{"ids", {0, 2.5}}}));
}

} // namespace
} // namespace ingot::test
