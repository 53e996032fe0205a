#include "tools/ingot/zoo/zoo.h"

#include "tools/cli/flag.h"

#include <fmt/format.h>
#include <ingot/error.h>

#include <algorithm>

namespace ingot::cli {

namespace {

std::vector<Family> families() { return {gptFamily(), llamaFamily()}; }

constexpr const char* kNameKey = "model";
constexpr const char* kFamilyKey = "family";
constexpr const char* kWindowKey = "window";
constexpr std::string_view kSettingPrefix = "model.";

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

std::unique_ptr<Model> presetModel(std::string_view name) {
  for (const Family& family : families()) {
    if (std::ranges::find(family.presets, name) != family.presets.end())
      return make(family, name);
  }
  throw InputError(fmt::format("unknown model '{}'; choose from: {}", name, presetNames()));
}

Metadata metadataOf(const Model& model) {
  Metadata metadata = {{kNameKey, model.name}, {kFamilyKey, model.family}};
  for (const auto& [key, value] : model.settings())
    metadata.emplace(std::string(kSettingPrefix) + key, value);
  if (model.window)
    metadata.emplace(kWindowKey, fmt::to_string(*model.window));
  return metadata;
}

std::unique_ptr<Model> storedModel(const Metadata& metadata) {
  if (!metadata.contains(kNameKey) || !metadata.contains(kFamilyKey))
    return nullptr;
  for (const Family& family : families()) {
    if (family.name != metadata.at(kFamilyKey))
      continue;
    std::unique_ptr<Model> model = make(family, family.presets.front());
    model->name = metadata.at(kNameKey);
    if (metadata.contains(kWindowKey))
      model->window = parseWhole(metadata.at(kWindowKey), 1, kMaxCount);
    for (const auto& [key, value] : metadata) {
      if (key.starts_with(kSettingPrefix))
        model->set(key.substr(kSettingPrefix.size()), value);
    }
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
