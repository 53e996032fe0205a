// Damaged and oversized files are refused, quickly, with an InputError.

#include "tests/fuzz/targets.h"
#include "tests/runtime/scratch_files.h"
#include "tests/support/expectations.h"

#include <gmock/gmock.h>
#include <ingot/runtime.h>

#include <random>

namespace ingot::test {
namespace {

using testing::HasSubstr;

const FuzzTarget& targetNamed(std::string_view name) {
  return *std::ranges::find(fuzzTargets(), name, &FuzzTarget::name);
}

std::string refusalOf(std::string_view target, const std::string& bytes) {
  return errorOf([&] { targetNamed(target).read(bytes); });
}

std::string replaced(std::string_view target, const std::string& from, const std::string& to) {
  std::string text = targetNamed(target).seeds.front();
  return text.replace(text.find(from), from.size(), to);
}

TEST(Parsers, TakeTheirSeedsAndRefuseDamagedOnesCleanly) {
  constexpr int kMutations = 150;
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const FuzzTarget& target : fuzzTargets()) {
    SCOPED_TRACE(target.name);
    EXPECT_NO_THROW(target.read(target.seeds.front()));
    int refusals = 0;
    for (int i = 0; i < kMutations; ++i) {
      std::string bytes = target.seeds[i % target.seeds.size()];
      bytes[random() % bytes.size()] = static_cast<char>(random());
      if (i % 10 == 0)
        bytes.resize(random() % bytes.size());
      try {
        target.read(bytes);
      } catch (const InputError&) {
        ++refusals;
      }
    }
    EXPECT_GT(refusals, 0);
  }
}

TEST(Parsers, RefuseDeepNestingButNotBracketsInText) {
  const std::string deep = R"({"a": )" + std::string(100000, '[') + std::string(100000, ']') + '}';
  const uint64_t length = deep.size();
  const std::string header = std::string(reinterpret_cast<const char*>(&length), sizeof length);
  EXPECT_THAT(refusalOf("safetensors", header + deep), HasSubstr("nest deeper"));
  for (const char* target : {"checkpoint", "tokenizer", "token-file", "model-config"})
    EXPECT_THAT(refusalOf(target, deep), HasSubstr("nest deeper")) << target;
  EXPECT_NO_THROW(
      targetNamed("token-file").read(R"({"text": "\\\")" + std::string(1000, '[') + R"("})"));
}

TEST(Parsers, RefuseSizesThatOnlyCostMemory) {
  EXPECT_THAT(refusalOf("model-config", replaced("model-config", R"("num_hidden_layers": )",
                                                 R"("num_hidden_layers": 10000000)")),
              HasSubstr("from 1 to 4096"));
  EXPECT_THAT(refusalOf("tokenizer", R"({"model": {"vocab": {"a": 16000000}, "merges": []}})"),
              HasSubstr("unused ids"));
  EXPECT_THAT(refusalOf("tokenizer", '[' + std::string(1 << 24, ',')), HasSubstr("more values"));
  const ScratchFiles folder;
  std::filesystem::resize_file(folder.write("config.json", "{}"), 1_GiB);
  EXPECT_THAT(errorOf([&] { readPretrained(folder.path()); }), HasSubstr("the limit for such"));
}

TEST(Parsers, KeepListedFilesInsideTheirFolder) {
  for (const std::string name : {"../weights.safetensors", "/etc/weights.safetensors"})
    EXPECT_THAT(refusalOf("checkpoint", replaced("checkpoint", "weights.safetensors", name)),
                HasSubstr("own folder"));
  for (const std::string name : {"../tensors", "a/../../tensors", "/tensors"})
    EXPECT_THAT(refusalOf("model-config", R"({"weight_map": {"w": ")" + name + R"("}})"),
                HasSubstr("outside the folder"));
}

} // namespace
} // namespace ingot::test
