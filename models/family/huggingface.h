// How a family is written in Hugging Face's format. All of it builds without the compiler.
#pragma once

#include "training/huggingface/fields.h"
#include "training/huggingface/weight_table.h"

#include <ingot/models/settings.h>
#include <ingot/nn.h>
#include <ingot/pretrained.h>

namespace ingot::models {

using namespace huggingface;

/// Sets the settings that name a field of config.json from `object`. Refuses a value out of range.
void readFields(const Settings& settings, const Json& object);
/// The inverse. A 0 that stands for a derived size, or for none, leaves its field out.
void writeFields(const Settings& settings, Json& object);

/// A field for a setting, in place of the one in its table.
struct Alias {
  std::string_view setting;
  const char* json;
  const char* jsonDefault = nullptr;
};
/// Only the settings that `aliases` name, with those fields.
Settings aliased(const Settings& settings, const std::vector<Alias>& aliases);

/// The activation that the field `name` gives, or else `fallback` does.
nn::Activation readActivation(const Json& object, const char* name, const char* fallback);
/// Keeps a name that means the same.
void writeActivation(nn::Activation activation, Json& object, const char* name);

/// A value of "model_type".
struct ModelType {
  std::string_view name;
  const char* architecture;
  /// What transformers assumes of absent fields for this type, where the table says otherwise.
  Json defaults = Json::object();
  /// Published folders bring code of their own, in "auto_map", that computes as transformers does.
  bool bringsCode = false;
  /// For a type that holds a language model among other things: that model's configuration.
  Json (*languageModelIn)(const Json& config) = nullptr;
};

struct Format {
  /// The language model's part of `config`, and its type's defaults.
  Json withDefaults(const Json& config) const;

  std::string_view family;
  /// An export has its source's or else the first, unless the family's `write` names another.
  std::vector<ModelType> types;
  /// Null if the setting "seq" is the longest sequence, as where each position has weights.
  int64_t (*longestSeq)(const Json& config) = nullptr;

  std::function<Metadata(const Json& config)> read = {};
  /// Sets all the fields that `read` looks at, and keeps the others.
  std::function<void(const Pretrained& model, Json& config)> write = {};
  std::function<WeightTable(const Pretrained& model)> weightsOf = {};
};

/// Fills in the last three fields. `read` and `write` run after the table's own fields, for what a
/// table cannot say. `read` refuses each field that changes the mathematics and is not honoured.
template <class Config>
Format define(Format format, void (*read)(const Json&, Config&), void (*write)(Config&, Json&),
              WeightTable (*weightsOf)(const Config&)) {
  format.read = [=](const Json& json) {
    Config config;
    readFields(config.table(), json);
    read(json, config);
    return textsOf(config.table());
  };
  format.write = [=](const Pretrained& model, Json& json) {
    auto config = model.config<Config>();
    writeFields(config.table(), json);
    write(config, json);
  };
  format.weightsOf = [=](const Pretrained& model) { return weightsOf(model.config<Config>()); };
  return format;
}

} // namespace ingot::models
