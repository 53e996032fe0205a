// The fields of a model's configuration by name, with the values that each allows.
#pragma once

#include <fmt/format.h>
#include <ingot/error.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ingot::models {

/// The types of these say how a field is read and checked.
struct Size {
  int64_t* field;
  int64_t least = 1;
  /// Token ids and positions are i32.
  int64_t most = INT32_MAX;
};
/// A count of parts that are each built and compiled.
inline Size repeats(int64_t* field) {
  constexpr int64_t kMostRepeats = 4096;
  return {field, 1, kMostRepeats};
}
struct Probability {
  double* field;
};
/// A probability, or "dropout" for the value of that setting.
struct OwnDropout {
  std::optional<double>* field;
};
struct Positive {
  double* field;
};
struct Switch {
  bool* field;
};
/// An enumeration, by the names of its values in their order.
struct Choice {
  template <class Enum>
  Choice(Enum* field, std::vector<std::string_view> names)
      : names(std::move(names)), chosen(static_cast<size_t>(*field)),
        choose([field](size_t index) { *field = static_cast<Enum>(index); }) {}

  std::vector<std::string_view> names;
  size_t chosen;
  std::function<void(size_t)> choose;
};

struct Setting {
  std::string_view name;
  std::variant<Size, Probability, OwnDropout, Positive, Switch, Choice> value;
};
using Settings = std::vector<Setting>;

/// Throws an InputError, which calls the model `kind` ("a GPT"), for a bad key or value.
/// Setting "dropout" resets each OwnDropout, so that one setting turns all dropout off.
void assign(const Settings& settings, std::string_view kind, std::string_view key,
            std::string_view text);
/// Throws what `assign` would for the values that the fields hold.
void checkValues(const Settings& settings);
template <class Config> void checkConfig(Config config, Settings (*settingsOf)(Config&)) {
  checkValues(settingsOf(config));
}
/// These throw an InputError for settings that do not fit together.
void checkHeads(int64_t width, int64_t heads);
void checkMultiple(std::string_view name, int64_t value, int64_t factor);
void checkHalvings(std::string_view name, int64_t value, int64_t times);
/// Text that `assign` reads back exactly.
std::map<std::string, std::string, std::less<>> textsOf(const Settings& settings);

template <class Config> struct Preset {
  std::string_view name;
  Config config;
};

[[noreturn]] void refusePreset(std::string_view name, const std::vector<std::string_view>& known);

template <class Presets> auto findPreset(const Presets& presets, std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& preset : presets) {
    if (preset.name == name)
      return preset.config;
    names.push_back(preset.name);
  }
  refusePreset(name, names);
}

} // namespace ingot::models
