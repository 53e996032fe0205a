#include "tools/ingot/zoo/zoo.h"

#include "tools/cli/flag.h"
#include "tools/cli/model_metadata.h"
#include "tools/cli/text.h"

#include <fmt/format.h>
#include <ingot/error.h>

#include <algorithm>

namespace ingot::cli {

namespace {

std::vector<Family> families() { return {gptFamily(), llamaFamily()}; }

constexpr const char* kWindowKey = "window";
constexpr const char* kLoraRankKey = "lora";
constexpr const char* kLoraAlphaKey = "lora.alpha";

std::unique_ptr<Model> make(const Family& family, std::string_view preset) {
  std::unique_ptr<Model> model = family.make(preset);
  model->name = preset;
  model->family = family.name;
  return model;
}

} // namespace

std::string presetNames() {
  std::vector<std::string_view> names;
  for (const Family& family : families())
    names.insert(names.end(), family.presets.begin(), family.presets.end());
  return fmt::format("{}", fmt::join(names, ", "));
}

bool isPreset(std::string_view name) {
  return std::ranges::any_of(families(), [&](const Family& family) {
    return std::ranges::count(family.presets, name) > 0;
  });
}

std::unique_ptr<Model> presetModel(std::string_view name) {
  for (const Family& family : families()) {
    if (std::ranges::find(family.presets, name) != family.presets.end())
      return make(family, name);
  }
  throw InputError(fmt::format("unknown model '{}'; choose from: {}", name, presetNames()));
}

Metadata metadataOf(const Model& model) {
  Metadata metadata = metadataOf({model.family, model.settings(), model.files}, model.name);
  if (model.window)
    metadata.emplace(kWindowKey, fmt::to_string(*model.window));
  if (!model.tokenizerFault.empty())
    metadata.emplace(kTokenizerFaultKey, model.tokenizerFault);
  if (model.lora) {
    metadata.emplace(kLoraRankKey, fmt::to_string(model.lora->rank));
    metadata.emplace(kLoraAlphaKey, fmt::to_string(model.lora->alpha.value()));
  }
  return metadata;
}

std::unique_ptr<Model> storedModel(const Metadata& metadata) {
  const std::optional<Pretrained> stored = modelIn(metadata);
  if (!stored)
    return nullptr;
  for (const Family& family : families()) {
    if (family.name != stored->family)
      continue;
    std::unique_ptr<Model> model = make(family, family.presets.front());
    model->name = metadata.at(kNameKey);
    if (metadata.contains(kWindowKey))
      model->window = parseWhole(metadata.at(kWindowKey), 1, kMaxCount);
    for (const auto& [key, value] : stored->settings)
      model->set(key, value);
    model->files = stored->files;
    model->tokenizerFault = tokenizerFaultIn(metadata);
    if (metadata.contains(kLoraRankKey) && metadata.contains(kLoraAlphaKey))
      model->lora = {
          .rank = static_cast<int64_t>(parseWhole(metadata.at(kLoraRankKey), 1, kMaxCount)),
          .alpha = parseReal(metadata.at(kLoraAlphaKey), 0, std::numeric_limits<float>::max())};
    return model;
  }
  return nullptr;
}

double countParameters(const Graph& graph) {
  double count = 0;
  for (const std::string& path : graph.parameterPaths()) {
    const Tensor parameter = graph.parameter(path);
    double elements = 1;
    for (const int64_t size : parameter.shape())
      elements *= static_cast<double>(size);
    count += elements;
  }
  return count;
}

} // namespace ingot::cli
