#include "training/huggingface/fields.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"

namespace ingot::huggingface {

std::string quote(const Json& value) {
  constexpr size_t kLongestQuote = 100;
  if (value.is_structured())
    return value.is_array() ? "a list" : "an object";
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > kLongestQuote ? text.substr(0, kLongestQuote) + "..." : text;
}

Json parseObject(std::string_view text) {
  Json object = parseJson(text);
  if (!object.is_object())
    refuse("it is {}, and not a JSON object", quote(object));
  return object;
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

} // namespace ingot::huggingface
