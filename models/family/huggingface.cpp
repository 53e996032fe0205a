#include "models/family/huggingface.h"

#include "runtime/base/refuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

namespace ingot::models {
namespace {

/// In config.json a derived size is null and not 0, and no sum of products of two sizes overflows.
void parseField(Setting setting, std::string_view text, std::string_view shown) {
  constexpr int64_t kLargestSize = 1 << 30;
  if (auto* size = std::get_if<Size>(&setting.value))
    *size = {size->field, 1, std::min(size->most, kLargestSize)};
  if (const auto expected = setting.parse(text))
    refuse("\"{}\" must be {}, but is {}", setting.json, *expected, shown);
}

using NamedActivation = std::pair<std::string_view, nn::Activation>;
constexpr auto kActivations = std::to_array<NamedActivation>({
    {"gelu_new", nn::Activation::gelu},
    {"gelu_pytorch_tanh", nn::Activation::gelu},
    {"gelu_fast", nn::Activation::gelu},
    {"gelu", nn::Activation::geluErf},
    {"relu", nn::Activation::relu},
    {"silu", nn::Activation::silu},
    {"swish", nn::Activation::silu},
});

} // namespace

void readFields(const Settings& settings, const Json& object) {
  for (const Setting& setting : settings) {
    if (setting.json && has(object, setting.json)) {
      const Json& value = object.at(setting.json);
      parseField(setting, value.is_number() ? fmt::to_string(value.get<double>()) : quote(value),
                 quote(value));
    } else if (setting.jsonDefault) {
      setting.parse(setting.jsonDefault);
    }
  }
}

void writeFields(const Settings& settings, Json& object) {
  const Metadata texts = textsOf(settings);
  for (const Setting& setting : settings) {
    if (!setting.json)
      continue;
    const std::string text = setting.text() == "dropout" ? texts.at("dropout") : setting.text();
    const auto* size = std::get_if<Size>(&setting.value);
    if ((size && size->least == 0 && *size->field == 0) ||
        (std::holds_alternative<NotNegative>(setting.value) && text == "0")) {
      object.erase(setting.json);
      continue;
    }
    parseField(setting, text, text);
    const Json value = Json::parse(text);
    object[setting.json] = size || value.is_boolean() ? value : Json(value.get<double>());
  }
}

Settings aliased(const Settings& settings, const std::vector<Alias>& aliases) {
  Settings chosen;
  for (const auto& [name, json, jsonDefault] : aliases) {
    const Setting& own = *std::ranges::find(settings, name, &Setting::name);
    chosen.push_back({name, own.value, own.help, json, jsonDefault});
  }
  return chosen;
}

nn::Activation readActivation(const Json& object, const char* name, const char* fallback) {
  const auto* found =
      std::ranges::find(kActivations, textOf(object, name, fallback), &NamedActivation::first);
  if (found == kActivations.end())
    refuseField(object, name, fmt::to_string(fmt::join(std::views::keys(kActivations), ", ")));
  return found->second;
}

void writeActivation(nn::Activation activation, Json& object, const char* name) {
  if (std::ranges::count(kActivations, NamedActivation(textOf(object, name, ""), activation)) == 0)
    object[name] = std::ranges::find(kActivations, activation, &NamedActivation::second)->first;
}

Json Format::withDefaults(const Json& config) const {
  const auto type = std::ranges::find(types, textOf(config, "model_type", ""), &ModelType::name);
  if (type != types.end() && type->languageModelIn)
    return withDefaults(type->languageModelIn(config));
  Json all = type == types.end() ? Json::object() : type->defaults;
  all.update(config);
  return all;
}

} // namespace ingot::models
