#include "training/huggingface/fields.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

namespace ingot::pretrained {

namespace {

/// Small enough that sums of products of two sizes do not overflow.
constexpr double kLargestSize = 1 << 30;
/// Each has its own tensors and ops, so the count alone costs time and memory.
constexpr double kMostLayers = 1 << 12;
constexpr size_t kLongestQuote = 100;

std::string quote(const Json& value) {
  if (value.is_structured())
    return value.is_array() ? "a list" : "an object";
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > kLongestQuote ? text.substr(0, kLongestQuote) + "..." : text;
}

double valueOf(const Field& field, const Json& object) {
  if (!has(object, field.name))
    return field.fallback;
  const Json& value = object.at(field.name);
  const auto need = [&](bool holds, std::string_view expected) {
    if (!holds)
      refuse("\"{}\" must be {}, but is {}", field.name, expected, quote(value));
  };
  if (field.kind == Kind::toggle) {
    need(value.is_boolean(), "true or false");
    return value.get<bool>() ? 1 : 0;
  }
  const double number = value.is_number() ? value.get<double>() : -1;
  const double largest = field.setting == std::string_view("layers") ? kMostLayers : kLargestSize;
  if (field.kind == Kind::size)
    need(number >= 1 && number <= largest && number == std::floor(number),
         fmt::format("a whole number from 1 to {}", largest));
  else if (field.kind == Kind::positive)
    need(number > 0, "a number above 0");
  else
    need(number >= 0 && number < 1, "a number in [0, 1)");
  return number;
}

} // namespace

Json parseObject(std::string_view text) {
  Json object = parseJson(text);
  if (!object.is_object())
    refuse("it is {}, and not a JSON object", quote(object));
  return object;
}

void readFields(std::span<const Field> fields, const Json& object, Metadata& settings) {
  for (const Field& field : fields) {
    const double value = valueOf(field, object);
    settings[field.setting] =
        field.kind == Kind::toggle ? fmt::to_string(value != 0) : fmt::to_string(value);
  }
}

void writeFields(std::span<const Field> fields, const Metadata& settings, Json& object) {
  for (const auto& [name, setting, kind, fallback] : fields) {
    if (kind == Kind::toggle)
      object[name] = isOn(settings, setting);
    else if (kind != Kind::size)
      object[name] =
          numberOf(settings, settingOf(settings, setting) == "dropout" ? "dropout" : setting);
    else if (const int64_t size = wholeOf(settings, setting); size > 0)
      object[name] = size;
    else
      object.erase(name);
  }
}

bool has(const Json& object, const char* name) { return !member(object, name).is_null(); }

std::string textOf(const Json& object, const char* name, std::string_view fallback) {
  if (!has(object, name))
    return std::string(fallback);
  if (!object.at(name).is_string())
    refuse("\"{}\" must be text, but is {}", name, quote(object.at(name)));
  return object.at(name);
}

void require(const Json& object, const char* name, const Json& value) {
  if (has(object, name) && object.at(name) != value)
    refuseField(object, name, value.dump());
}

void refuseField(const Json& object, const char* name, std::string_view supported) {
  refuse("\"{}\" is {}, and Ingot supports only {}", name, quote(object.at(name)), supported);
}

const std::string& settingOf(const Metadata& settings, std::string_view key) {
  const auto found = settings.find(key);
  if (found == settings.end())
    refuse("the model lacks the setting '{}'", key);
  return found->second;
}

double numberOf(const Metadata& settings, std::string_view key) {
  const std::string& text = settingOf(settings, key);
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size() || !std::isfinite(number))
    refuse("the setting '{}' must be a number, but is '{}'", key, text);
  return number;
}

int64_t wholeOf(const Metadata& settings, std::string_view key) {
  const double number = numberOf(settings, key);
  if (std::abs(number) > kLargestSize || number != std::floor(number))
    refuse("the setting '{}' must be a whole number up to {}, but is {}", key, kLargestSize,
           number);
  return static_cast<int64_t>(number);
}

bool isOn(const Metadata& settings, std::string_view key) {
  const std::string& text = settingOf(settings, key);
  if (text != "true" && text != "false")
    refuse("the setting '{}' must be true or false, but is '{}'", key, text);
  return text == "true";
}

} // namespace ingot::pretrained
