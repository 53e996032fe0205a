// How a family is written in Hugging Face's format. All of it builds without the compiler.
#pragma once

#include "training/huggingface/fields.h"
#include "training/huggingface/weight_table.h"

#include <ingot/models/settings.h>
#include <ingot/pretrained.h>

namespace ingot::models {

using namespace huggingface;

/// Sets the settings that name a field of config.json from `object`. Refuses a value out of range.
void readFields(const Settings& settings, const Json& object);
/// The inverse. A size of 0, which is derived from others, leaves its field out.
void writeFields(const Settings& settings, Json& object);

/// A field for a setting, in place of the one in its table.
struct Alias {
  std::string_view setting;
  const char* json;
  const char* jsonDefault = nullptr;
};
/// Only the settings that `aliases` name, with those fields.
Settings aliased(const Settings& settings, const std::vector<Alias>& aliases);

/// A value of "model_type".
struct ModelType {
  std::string_view name;
  const char* architecture;
  /// What transformers assumes of absent fields for this type, where the table says otherwise.
  Json defaults = Json::object();
};

struct Format {
  /// `config` and its type's defaults.
  Json withDefaults(const Json& config) const;

  std::string_view family;
  /// An export has the first, unless the family's `write` names another.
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
