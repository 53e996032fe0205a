#include "runtime/base/refuse.h"
#include "training/huggingface/shards.h"
#include "training/text/tokenizer_files.h"

#include <ingot/model_metadata.h>

#include <algorithm>

namespace ingot {

namespace {

using huggingface::kConfigName;

constexpr const char* kFamilyKey = "family";
constexpr std::string_view kSettingPrefix = "model.";
constexpr std::string_view kFilePrefix = "pretrained.";

void addBelow(std::string_view prefix, const Metadata& entries, Metadata& metadata) {
  for (const auto& [key, value] : entries)
    metadata.emplace(std::string(prefix) + key, value);
}

Metadata entriesBelow(std::string_view prefix, const Metadata& metadata) {
  Metadata entries;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(prefix))
      entries.emplace(key.substr(prefix.size()), value);
  }
  return entries;
}

} // namespace

Metadata metadataOf(const Pretrained& model, const std::string& name) {
  Metadata metadata = {{kModelNameKey, name}, {kFamilyKey, model.family}};
  addBelow(kSettingPrefix, model.settings, metadata);
  addBelow(kFilePrefix, model.files, metadata);
  return metadata;
}

std::optional<Pretrained> modelIn(const Metadata& metadata) {
  if (!metadata.contains(kModelNameKey) || !metadata.contains(kFamilyKey))
    return std::nullopt;
  return Pretrained{metadata.at(kFamilyKey), entriesBelow(kSettingPrefix, metadata),
                    entriesBelow(kFilePrefix, metadata)};
}

std::vector<int32_t> Pretrained::stops(const Tokenizer& tokenizer) const {
  std::vector<int32_t> all = tokenizer.stops();
  for (const char* name : {kConfigName, kGenerationConfigName}) {
    const std::vector<int32_t> ids = endIdsIn(files, name);
    if (all.empty() || std::ranges::count(ids, all.front()) == 0)
      continue;
    for (const int32_t id : ids) {
      if (std::ranges::count(all, id) == 0)
        all.push_back(id);
    }
  }
  return all;
}

bool Pretrained::hasTokenizer() const { return holdVocabulary(files); }

bool leavesWeightsAlone(std::string_view setting) {
  return setting == "seq" || setting == "batch" || setting == "init_std" ||
         setting == "target_seq" || setting.starts_with("dropout");
}

void checkFolderFits(const Metadata& folder, const Metadata& program) {
  const Pretrained theirs = modelIn(folder).value();
  const std::optional<Pretrained> ours = modelIn(program);
  // Where a program differs from the config.json that it was compiled from, `--set` asked for it.
  if (!ours || (ours->files.contains(kConfigName) &&
                ours->files.at(kConfigName) == theirs.files.at(kConfigName)))
    return;
  for (const auto& [key, value] : theirs.settings) {
    // For these, 0 stands for a derived size. A mismatch shows in the weights' shapes.
    const bool isDerived =
        key == "hidden" || key == "kv_heads" || key == "head_size" || key == "expert_hidden";
    const auto own = ours->settings.find(key);
    if (!isDerived && !leavesWeightsAlone(key) && own != ours->settings.end() &&
        own->second != value)
      refuse("'{0}' has {1}={2}, but the program has {3}; compile it with "
             "--model '{0}'",
             folder.at(kModelNameKey), key, value, own->second);
  }
}

} // namespace ingot
