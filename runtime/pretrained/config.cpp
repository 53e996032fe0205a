// What a folder says of its model, besides the weights.

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/paths.h"
#include "runtime/pretrained/family.h"
#include "runtime/pretrained/shards.h"
#include "runtime/refuse.h"
#include "runtime/text/text_reader.h"

#include <ingot/pretrained.h>

#include <algorithm>
#include <array>

namespace ingot {

namespace pretrained {

namespace {

constexpr std::array kFamilies = {gptFamily, llamaFamily};
/// With them, an exported model reads, chats and stops as the original does.
constexpr std::array kCompanions = {"generation_config.json", "tokenizer.json",
                                    "tokenizer_config.json", "special_tokens_map.json",
                                    "chat_template.jinja"};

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
  model.files[kConfigName] = text;
  for (const char* name : kCompanions) {
    if (isThere(folder / name))
      model.files[name] = readText(folder / name);
  }
  return model;
}

} // namespace ingot
