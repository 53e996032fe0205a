// What a folder says of its model, besides the weights.

#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/checkpoint/manifest.h"
#include "training/checkpoint/paths.h"
#include "training/huggingface/family.h"
#include "training/huggingface/shards.h"
#include "training/text/tokenizer_files.h"

#include <ingot/pretrained.h>

#include <algorithm>
#include <array>

namespace ingot {

namespace pretrained {

namespace {

constexpr std::array kFamilies = {gptFamily, llamaFamily};

Pretrained modelOf(const Json& config) {
  if (!has(config, "model_type"))
    refuse("it lacks \"model_type\"");
  for (const auto& get : kFamilies) {
    const Family& family = get();
    if (std::ranges::count(family.modelTypes, textOf(config, "model_type", "")) == 0)
      continue;
    // Code of the model's own, and weights that are more than their values.
    for (const char* name : {"auto_map", "quantization_config", "pruned_heads"}) {
      if (has(config, name) && !config.at(name).empty())
        refuseField(config, name, "models without it");
    }
    require(config, "is_causal", true);
    Pretrained model = {std::string(family.name), family.read(config)};
    model.settings["batch"] = "1";
    return model;
  }
  refuseField(config, "model_type", "gpt2, llama and qwen2");
}

} // namespace

Shape Weight::shape() const {
  Shape whole = parts.front().shape;
  for (const Part& part : std::span(parts).subspan(1))
    whole[0] += part.shape[0];
  if (isTransposed)
    std::ranges::reverse(whole);
  return whole;
}

const Family& familyNamed(std::string_view name) {
  for (const auto& get : kFamilies) {
    if (get().name == name)
      return get();
  }
  refuse("Hugging Face's format has no model of the family '{}'", name);
}

} // namespace pretrained

using namespace pretrained;

int64_t Pretrained::context() const {
  const int64_t seq = wholeOf(settings, "seq");
  const Json config = objectIn(files, kConfigName);
  const auto longestSeq = config.empty() ? nullptr : familyNamed(family).longestSeq;
  return longestSeq ? std::max(seq, longestSeq(config)) : seq;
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

bool isPretrainedFolder(const std::filesystem::path& path) {
  if (isThere(path / kWeightsName) || isThere(path / kIndexName))
    return true;
  return isThere(path / kConfigName) && !isThere(path / checkpoint::kManifestName) &&
         checkpoint::checkpointsIn(path).empty();
}

Pretrained readPretrained(const std::filesystem::path& folder) {
  if (isThere(folder / "adapter_config.json"))
    refuse("'{}' holds a PEFT adapter; merge it into its model first, with `merge_and_unload`",
           folder.c_str());
  const std::filesystem::path file = folder / kConfigName;
  const std::string text = readText(file);
  Pretrained model;
  try {
    model = modelOf(parseObject(text));
  } catch (const InputError& error) {
    refuse("cannot use '{}': {}", file.c_str(), error.what());
  }
  // With them, an exported model reads, chats and stops as the original does.
  model.files = readTokenizerFiles(folder);
  model.files[kConfigName] = text;
  if (isThere(folder / kGenerationConfigName))
    model.files[kGenerationConfigName] = readText(folder / kGenerationConfigName);
  return model;
}

} // namespace ingot
