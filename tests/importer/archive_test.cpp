// The reader of .pt2 archives, on sound ones and on damaged ones.

#include "tests/runtime/scratch_files.h"
#include "tests/support/expectations.h"
#include "tests/support/zip_entries.h"
#include "training/pt2/archive.h"

#include <gmock/gmock.h>

namespace ingot::test {
namespace {

using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

const char* const kStored = "fixtures/pt2/stored.pt2";
const char* const kProgram = "models/model.json";
const char* const kWeights = "data/weights/model_weights_config.json";

/// The message with which the archive, or the first of its tensors, is refused.
std::string refusalOf(const std::filesystem::path& file) {
  return errorOf([&] {
    const pt2::Archive archive(file);
    for (const pt2::StoredTensor& tensor : archive.tensors()) {
      if (dtypeOf(tensor.type) == f32)
        archive.floats(tensor);
      else
        archive.integers(tensor);
    }
  });
}

Json sizes(const Shape& shape) {
  Json list = Json::array();
  for (const int64_t size : shape)
    list.push_back({{"as_int", size}});
  return list;
}

class Pt2Archive : public testing::Test {
protected:
  std::string refusalAfter(const std::function<void(ZipEntries&)>& change) const {
    ZipEntries entries = readZip(kStored);
    change(entries);
    return refusalOf(writeZip(folder / "changed.pt2", entries));
  }

  std::string refusalWith(const char* entry, const std::string& pointer, const Json& value) const {
    return refusalAfter([&](ZipEntries& entries) {
      Json json = Json::parse(entries.at(entry));
      json.at(Json::json_pointer(pointer)) = value;
      entries[entry] = json.dump();
    });
  }

  template <class Number> std::string refusalWithLast(const char* tensor, Number value) const {
    return refusalAfter([&](ZipEntries& entries) {
      std::string& bytes = entries.at(stored.find(tensor)->file);
      std::memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
    });
  }

  std::string bytes() const { return folder.read(std::filesystem::absolute(kStored).string()); }

  const pt2::Archive stored{kStored};
  ScratchFiles folder;
};

TEST_F(Pt2Archive, ReadsEveryTypeAndLayout) {
  const auto floats = [&](const char* name) { return stored.floats(*stored.find(name)); };
  const auto integers = [&](const char* name) { return stored.integers(*stored.find(name)); };
  for (const char* name : {"of_float16", "of_bfloat16", "of_float64", "tied", "constant"})
    EXPECT_THAT(floats(name), ElementsAre(0, 1, 2)) << name;
  for (const char* name : {"of_int64", "of_int32", "of_int16", "of_int8", "of_uint8"})
    EXPECT_THAT(integers(name), ElementsAre(0, 1, 2)) << name;
  EXPECT_THAT(integers("of_bool"), ElementsAre(0, 1, 1));
  EXPECT_THAT(integers("expanded"), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(floats("transposed"), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(floats("odd"), ElementsAre(1, 3, 5));
  EXPECT_THAT(floats("even"), ElementsAre(0, 2, 4));
  EXPECT_THAT(floats("tail"), ElementsAre(2, 3, 4));
  EXPECT_THAT(floats("empty"), ElementsAre());
  EXPECT_EQ(stored.find("last.weight")->path, "tied");
  EXPECT_EQ(stored.find("inner.only")->path, "inner/only");
  EXPECT_EQ(stored.find("odd")->path, "odd");
  EXPECT_FALSE(stored.find("constant")->isInStateDict);
}

TEST_F(Pt2Archive, ListsTheStateDictInPyTorchsOrder) {
  std::string keys;
  for (const pt2::StoredTensor& tensor : stored.tensors())
    keys += tensor.isInStateDict ? tensor.name + '\n' : "";
  EXPECT_EQ(keys, folder.read(std::filesystem::absolute("fixtures/pt2/stored_keys.txt").string()));
}

TEST_F(Pt2Archive, HasAFingerprintOfWhatItComputes) {
  const auto fingerprintWith = [&](const std::string& entry, const std::string& from,
                                   const std::string& to) {
    ZipEntries entries = readZip(kStored);
    entries.at(entry).replace(entries.at(entry).find(from), from.size(), to);
    return pt2::Archive(writeZip(folder / "changed.pt2", entries)).fingerprint();
  };
  const uint64_t own = stored.fingerprint();
  EXPECT_EQ(fingerprintWith(kProgram, "make_pt2.py", "moved.py"), own);
  EXPECT_EQ(fingerprintWith(stored.find("tied")->file, "\x80", "\x81"), own);
  EXPECT_NE(fingerprintWith(kProgram, "aten.mul", "aten.add"), own);
  EXPECT_NE(fingerprintWith(stored.find("constant")->file, "\x80", "\x81"), own);
}

TEST_F(Pt2Archive, OpensNoPickle) {
  EXPECT_EQ(refusalAfter([](ZipEntries& all) { all.erase("data/sample_inputs/model.pt"); }), "");
  EXPECT_TRUE(mentions(refusalWith(kWeights, "/config/tail/use_pickle", true),
                       {"changed.pt2", "'tail'", "pickle"}));
  EXPECT_TRUE(mentions(refusalAfter([](ZipEntries& all) { all = {{"data.pkl", "x"}}; }),
                       {"torch.save", "torch.export.save"}));
  EXPECT_THAT(
      refusalAfter([](ZipEntries& all) { all = {{"data.pkl", "x"}, {"constants.pkl", "x"}}; }),
      HasSubstr("TorchScript"));
  EXPECT_THAT(refusalAfter([](ZipEntries& all) {
                all.erase(kWeights);
                all["data/weights/model.pt"] = "x";
              }),
              HasSubstr("weights are a pickle"));
  EXPECT_THAT(refusalOf(folder.write("old.pt", "\x80\x02\x8a\x0a")), HasSubstr("is a pickle"));
}

TEST_F(Pt2Archive, RefusesOtherKindsByName) {
  EXPECT_THAT(refusalWith(kProgram, "/schema_version/major", 9), HasSubstr("major version 9"));
  EXPECT_EQ(refusalWith(kProgram, "/schema_version/minor", 99), "");
  EXPECT_TRUE(mentions(refusalOf("fixtures/pt2/dynamic.pt2"), {"'x'", "dynamic_shapes"}));
  EXPECT_TRUE(mentions(refusalAfter([](ZipEntries& all) { all["models/b.json"] = all[kProgram]; }),
                       {"2 models", "'b'"}));
  EXPECT_THAT(refusalAfter([](ZipEntries& all) { all.erase(kProgram); }),
              HasSubstr("no exported program"));
  EXPECT_THAT(refusalAfter([](ZipEntries& all) { all["byteorder"] = "big"; }),
              HasSubstr("big-endian"));
  EXPECT_THAT(refusalAfter([](ZipEntries& all) { all = {{"a.txt", "x"}}; }),
              HasSubstr("no exported module"));
  EXPECT_THAT(refusalOf(folder.write("empty.pt2", "")), HasSubstr("not a zip file"));
  EXPECT_THAT(refusalOf(folder.write("pointer.pt2", "version https://git-lfs")),
              HasSubstr("Git LFS"));
  EXPECT_THAT(refusalWith(kWeights, "/config/tail/tensor_meta/dtype", 10), HasSubstr("complex64"));
  EXPECT_THAT(refusalAfter([&](ZipEntries& all) { all[stored.find("tail")->file] = ""; }),
              HasSubstr("meta device"));
}

TEST_F(Pt2Archive, RefusesViewsThatOverlapWithoutBeingTied) {
  EXPECT_TRUE(mentions(refusalWith(kWeights, "/config/odd/tensor_meta/strides", sizes({1})),
                       {"'odd'", "'even'", "shares memory"}));
  EXPECT_THAT(refusalWith(kWeights, "/config/tied/tensor_meta/requires_grad", false),
              HasSubstr("shares memory"));
}

TEST_F(Pt2Archive, RefusesNumbersThatDoNotFit) {
  EXPECT_EQ(refusalWithLast("of_int64", int64_t{INT32_MIN}), "");
  EXPECT_TRUE(
      mentions(refusalWithLast("of_int64", int64_t{1} << 31), {"'of_int64'", "2147483648"}));
  EXPECT_EQ(refusalWithLast("of_float64", -HUGE_VAL), "");
  EXPECT_THAT(refusalWithLast("of_float64", 1e300), HasSubstr("'of_float64'"));
}

TEST_F(Pt2Archive, RefusesSizesThatItsFilesDoNotHave) {
  const std::string meta = "/config/expanded/tensor_meta/";
  EXPECT_THAT(refusalWith(kWeights, meta + "sizes", sizes({2, 4})), HasSubstr("ends at byte 32"));
  EXPECT_THAT(refusalWith(kWeights, meta + "storage_offset/as_int", 1), HasSubstr("ends at byte"));
  EXPECT_THAT(refusalWith(kWeights, meta + "strides", sizes({0, -1})), HasSubstr("whole number"));
  EXPECT_THAT(refusalWith(kWeights, meta + "strides", sizes({1})), HasSubstr("have the strides"));
  EXPECT_THAT(refusalWith(kWeights, meta + "sizes", sizes({1 << 30, 3})), HasSubstr("repeat more"));
  EXPECT_THAT(refusalWith(kWeights, meta + "sizes", sizes({1LL << 40, 1LL << 40})),
              HasSubstr("2^40"));
  EXPECT_THAT(refusalWith(kWeights, "/config/tail/path_name", "../../x"), HasSubstr("lacks"));
}

TEST_F(Pt2Archive, RefusesDamage) {
  std::string flipped = bytes();
  const Values tail = {2, 3, 4};
  flipped[flipped.find(reinterpret_cast<const char*>(tail.data()), 0, 12)] ^= 1;
  EXPECT_THAT(refusalOf(folder.write("flipped.pt2", flipped)), HasSubstr("CRC"));
  EXPECT_THAT(refusalOf(folder.write("cut.pt2", bytes().substr(0, 10000))), HasSubstr("cut short"));
  EXPECT_THAT(refusalAfter([](ZipEntries& all) { all[kProgram].pop_back(); }),
              HasSubstr("not sound JSON"));
  EXPECT_THAT(refusalAfter([](ZipEntries& all) { all[kWeights] = std::string(1000, '['); }),
              HasSubstr("nest deeper"));
}

TEST_F(Pt2Archive, RefusesWhatOnlyCostsMemory) {
  ZipEntries entries = readZip(kStored);
  entries["extra/zeros"] = std::string(65_MiB, '\0');
  EXPECT_THAT(refusalOf(writeZip(folder / "bomb.pt2", entries, ZIP_CM_DEFLATE)),
              HasSubstr("limit of 64"));
}

} // namespace
} // namespace ingot::test
