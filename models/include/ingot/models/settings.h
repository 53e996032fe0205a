// The table of a model's settings. Each configuration has one, `table()`, which serves `--set`, the
// metadata of programs and checkpoints, and Hugging Face's config.json in both directions.
#pragma once

#include <ingot/program.h>

#include <functional>
#include <optional>
#include <variant>

namespace ingot::models {

// These types point to a field of a configuration, and say which values it allows.

struct Size {
  int64_t* field;
  int64_t least = 1;
  /// Token ids and positions are i32.
  int64_t most = INT32_MAX;
};
/// A count of layers or the like, each of which is built and compiled.
inline Size repeats(int64_t* field) {
  constexpr int64_t kMostRepeats = 4096;
  return {field, 1, kMostRepeats};
}
struct Probability {
  double* field;
};
/// A probability, or the text "dropout" for the value of that setting.
struct OwnDropout {
  std::optional<double>* field;
};
struct Positive {
  double* field;
};
struct NotNegative {
  double* field;
};
/// Numbers above 0, with commas between them.
struct Factors {
  std::vector<double>* field;
};
/// Which layers have something: a 0 or a 1 for each, repeated as far as the layers go.
struct LayerPattern {
  static bool has(std::string_view pattern, int64_t layer) {
    return pattern[layer % pattern.size()] == '1';
  }

  std::string* field;
};
struct Switch {
  bool* field;
};
/// An enumeration, by the names of its values in their order.
struct Choice {
  template <class Enum>
  Choice(Enum* field, std::vector<std::string_view> names)
      : names(std::move(names)), chosen([field] { return static_cast<size_t>(*field); }),
        choose([field](size_t index) { *field = static_cast<Enum>(index); }) {}

  std::vector<std::string_view> names;
  std::function<size_t()> chosen;
  std::function<void(size_t)> choose;
};

struct Setting {
  std::string text() const;
  /// Sets the field. For a text that is not allowed, returns what is: "true or false".
  std::optional<std::string> parse(std::string_view text) const;

  std::string_view name;
  std::variant<Size, Probability, OwnDropout, Positive, NotNegative, Factors, LayerPattern, Switch,
               Choice>
      value;
  std::string_view help;
  /// The field of config.json with the same meaning, and what transformers assumes without it where
  /// that is not the configuration's default.
  const char* json = nullptr;
  const char* jsonDefault = nullptr;
};
using Settings = std::vector<Setting>;

/// Throws an InputError for a bad key or value. Setting "dropout" resets each OwnDropout, so that
/// one setting turns all dropout off.
void assign(const Settings& settings, std::string_view key, std::string_view text);
/// Throws what `assign` would for the values that the fields hold.
void checkValues(const Settings& settings);
/// Texts that `assign` reads back exactly.
Metadata textsOf(const Settings& settings);

} // namespace ingot::models
