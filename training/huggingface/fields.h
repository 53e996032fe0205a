// The fields of a config.json, and the settings of Ingot's models that they stand for.
#pragma once

#include <ingot/program.h>
#include <nlohmann/json.hpp>

#include <span>
#include <string>
#include <string_view>

namespace ingot::pretrained {

using Json = nlohmann::json;

/// Throws an InputError that names the line of a mistake.
Json parseObject(std::string_view text);

enum class Kind : uint8_t { size, positive, probability, toggle };

/// A field and a setting with the same meaning.
struct Field {
  const char* name;
  const char* setting;
  Kind kind;
  /// What transformers assumes without the field. A size of 0 is derived from others, as for null.
  double fallback;
};

/// Refuses a value that is not of the field's kind.
void readFields(std::span<const Field> fields, const Json& object, Metadata& settings);
void writeFields(std::span<const Field> fields, const Metadata& settings, Json& object);

/// Whether the field is there, and not null.
bool has(const Json& object, const char* name);
std::string textOf(const Json& object, const char* name, std::string_view fallback);
/// Refuses a field that is there with another value than the one that Ingot computes with.
void require(const Json& object, const char* name, const Json& value);
[[noreturn]] void refuseField(const Json& object, const char* name, std::string_view supported);

/// These throw an InputError if the setting is missing or of another kind.
const std::string& settingOf(const Metadata& settings, std::string_view key);
double numberOf(const Metadata& settings, std::string_view key);
int64_t wholeOf(const Metadata& settings, std::string_view key);
bool isOn(const Metadata& settings, std::string_view key);

} // namespace ingot::pretrained
