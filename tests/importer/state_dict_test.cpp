#include "tests/importer/modules.h"
#include "tests/runtime/scratch_files.h"
#include "training/checkpoint/safetensors.h"

#include <gmock/gmock.h>
#include <ingot/checkpoint.h>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

ModuleTensor& entry(StateDict& tensors, std::string_view key) {
  return *std::ranges::find(tensors, key, &ModuleTensor::key);
}

template <class Number> std::span<Number> elementsOf(const ModuleTensor& tensor) {
  return {static_cast<Number*>(tensor.elements.get()),
          static_cast<size_t>(elementCount(tensor.shape))};
}

void expectStored(StateDict tensors) {
  EXPECT_EQ(tensors.size(), 18);
  EXPECT_THAT(elementsOf<float>(entry(tensors, "transposed")), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(elementsOf<int64_t>(entry(tensors, "of_int64")), ElementsAre(0, 1, 2));
  EXPECT_THAT(elementsOf<int16_t>(entry(tensors, "of_int16")), ElementsAre(0, 1, 2));
  EXPECT_THAT(elementsOf<double>(entry(tensors, "of_float64")), ElementsAre(0, 1, 2));
  EXPECT_THAT(elementsOf<uint16_t>(entry(tensors, "of_bfloat16")), ElementsAre(0, 0x3f80, 0x4000));
  EXPECT_THAT(elementsOf<uint8_t>(entry(tensors, "of_bool")), ElementsAre(0, 1, 1));
  EXPECT_EQ(entry(tensors, "of_bfloat16").type, "bfloat16");
  EXPECT_EQ(entry(tensors, "empty").shape, (Shape{0, 3}));
  EXPECT_EQ(entry(tensors, "last.weight").elements, entry(tensors, "tied").elements);
}

TEST(StateDict, HasTheModulesTypesFromAnArchiveATrainerAndACheckpoint) {
  const ScratchFiles folder;
  Trainer trainer = trainerOf("stored");
  trainer.save(folder / "saved");
  expectStored(stateDictOf(archiveNamed("stored")));
  expectStored(stateDictOf(trainer));
  expectStored(stateDictOf(folder / "saved"));
  StateDict wide = stateDictOf(trainer, {.dtype = f32});
  EXPECT_THAT(elementsOf<float>(entry(wide, "of_float16")), ElementsAre(0, 1, 2));
  EXPECT_EQ(entry(wide, "of_int8").type, "int8");
  EXPECT_THAT(errorOf([] { stateDictOf("fixtures/checkpoint_v1"); }), HasSubstr("no state dict"));
}

TEST(StateDict, GoesThroughASafetensorsFileWithEveryTensorAligned) {
  const ScratchFiles folder;
  const std::filesystem::path file = folder / "weights.safetensors";
  for (int time = 0; time < 2; ++time)
    exportStateDict(archiveNamed("stored"), file);
  const Safetensors written(file);
  for (const auto& [key, tensor] : written.tensors())
    EXPECT_TRUE(tensor.bytes == 0 ||
                tensor.offset % (tensor.bytes / elementCount(tensor.shape)) == 0)
        << key;
  Trainer trainer(programOf("stored"));
  trainer.loadWeights(file);
  expectStored(stateDictOf(trainer));
  EXPECT_NE(errorOf([&] { exportStateDict(archiveNamed("stored"), folder.write("a", "mine")); }),
            "");
  EXPECT_EQ(folder.read("a"), "mine");
}

TEST(StateDict, IsLoadedStrictlyOrNotAtAll) {
  Trainer trainer = trainerOf("stored");
  const auto refusalAfter = [&](const std::function<void(StateDict&)>& change,
                                const WeightsOptions& options = {}) {
    StateDict tensors = stateDictOf(archiveNamed("stored"));
    elementsOf<float>(entry(tensors, "even"))[0] = 9;
    change(tensors);
    const std::string refusal = errorOf([&] { loadStateDict(trainer, tensors, options); });
    EXPECT_EQ(trainer.get("even").at(0), refusal.empty() ? 9 : 0) << refusal;
    trainer.set("even", Values{0, 2, 4});
    return refusal;
  };
  const auto without = [](const std::string& key) {
    return [key](StateDict& all) { std::erase_if(all, [&](auto& one) { return one.key == key; }); };
  };
  const auto withAnother = [](StateDict& all) { all.emplace_back(all.front()).key = "a.b"; };
  EXPECT_THAT(refusalAfter(without("inner.only")), HasSubstr("lacks 'inner.only'"));
  EXPECT_EQ(refusalAfter(without("inner.only"), {.allowMissing = true}), "");
  EXPECT_EQ(refusalAfter(without("tied")), "");
  EXPECT_THAT(refusalAfter(withAnother), HasSubstr("no key 'a.b'"));
  EXPECT_EQ(refusalAfter(withAnother, {.allowUnused = true}), "");
  EXPECT_THAT(refusalAfter(
                  [](StateDict& all) { entry(all, "tied").elements = entry(all, "odd").elements; }),
              HasSubstr("are tied in the module, but differ"));
  EXPECT_THAT(refusalAfter([](StateDict& all) { entry(all, "transposed").shape = {2, 3}; }),
              HasSubstr("[2,3] there"));
  EXPECT_THAT(
      refusalAfter([](StateDict& all) { elementsOf<int64_t>(entry(all, "of_int64"))[1] <<= 40; }),
      HasSubstr("does not fit"));
  EXPECT_THAT(refusalAfter([](StateDict& all) { entry(all, "odd").type = "complex64"; }),
              HasSubstr("complex64"));
}

} // namespace
} // namespace ingot::test
