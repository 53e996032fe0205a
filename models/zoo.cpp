#include "models/family/family.h"

#include <algorithm>

namespace ingot::models {
namespace {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      gptFamily(),      llamaFamily(),      internLmFamily(), bertFamily(), t5Family(),
      vitFamily(),      resNetFamily(),     nfNetFamily(),    vaeFamily(),  uNetFamily(),
      wav2Vec2Family(), speechLstmFamily(), dlrmFamily(),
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
  refusePreset(preset, presets());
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
  assign(family_->settingsOf(config_), family_->kind, key, value);
}

Metadata ZooModel::settings() const {
  std::any config = config_;
  return textsOf(family_->settingsOf(config));
}

void ZooModel::refuseConfig() const {
  throw InputError(fmt::format("the model is {}, which has another configuration", family_->kind));
}

Task ZooModel::declare(Graph& graph, const TextLayout& text) const {
  if (!isLanguageModel() && (text.window || text.documents))
    throw InputError(fmt::format("a TextLayout is for a language model, not {}", family_->kind));
  Task task;
  Inputs inputs(graph, text, task);
  const Objective objective = family_->objectiveOf(inputs, config_);
  task.output = objective.output;
  task.loss = objective.loss;
  return task;
}

} // namespace ingot::models
