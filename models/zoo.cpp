#include "models/family/family.h"

#include <algorithm>

namespace ingot::models {

#define FAMILY(name) Family name##Family();
#define HUGGING_FACE_FAMILY FAMILY
#include "models/families.def"

namespace {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
#define FAMILY(name) name##Family(),
#define HUGGING_FACE_FAMILY FAMILY
#include "models/families.def"
  };
  return all;
}

} // namespace

std::vector<std::string_view> ZooModel::presets() {
  std::vector<std::string_view> names;
  for (const Family& family : families()) {
    for (const auto& preset : family.presets)
      names.push_back(preset.name);
  }
  return names;
}

ZooModel::ZooModel(std::string_view preset) {
  for (const Family& family : families()) {
    for (const auto& [name, config] : family.presets) {
      if (name == preset) {
        family_ = &family;
        config_ = config;
        return;
      }
    }
  }
  refuse("unknown model '{}'; choose from: {}", preset, fmt::to_string(fmt::join(presets(), ", ")));
}

std::optional<ZooModel> ZooModel::ofFamily(std::string_view family) {
  const auto found = std::ranges::find(families(), family, &Family::name);
  if (found == families().end())
    return std::nullopt;
  return ZooModel(found->presets.front().name);
}

std::string_view ZooModel::family() const { return family_->name; }

bool ZooModel::isLanguageModel() const { return family_->isLanguageModel; }

void ZooModel::set(std::string_view key, std::string_view value) {
  assign(family_->tableOf(config_), key, value);
}

Metadata ZooModel::settings() const {
  std::any config = config_;
  return textsOf(family_->tableOf(config));
}

void ZooModel::refuseConfig() const {
  refuse("the family '{}' has another type of configuration", family());
}

Task ZooModel::declare(Graph& graph, const TextLayout& text) const {
  if (!isLanguageModel() && (text.window || text.documents))
    refuse("a TextLayout is for a language model, not '{}'", family());
  Task task;
  Inputs inputs(graph, text, task);
  const Task objective = family_->taskOf(inputs, config_);
  task.output = objective.output;
  task.loss = objective.loss;
  return task;
}

} // namespace ingot::models
