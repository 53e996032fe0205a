#include "runtime/base/json.h"

#include "runtime/base/refuse.h"

#include <charconv>

namespace ingot {

namespace {

/// The largest tokenizers have two million values.
constexpr int64_t kMaxValues = 1 << 24;

void checkLimits(std::string_view text) {
  int64_t depth = 0;
  int64_t values = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '\\')
      ++at;
    else if (byte == '"')
      isInString = !isInString;
    else if (isInString)
      continue;
    const bool opens = !isInString && (byte == '[' || byte == '{');
    depth += static_cast<int>(opens) - static_cast<int>(byte == ']' || byte == '}');
    values += static_cast<int>(opens || byte == ',');
    if (depth > kMaxJsonDepth)
      refuse("its lists and objects nest deeper than the limit of {}", kMaxJsonDepth);
    if (values > kMaxValues)
      refuse("it has more values than the limit of {}", kMaxValues);
  }
}

template <class Json> Json parse(std::string_view text) {
  checkLimits(text);
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    refuse("{}", reasonOf(error));
  }
}

} // namespace

nlohmann::json parseJson(std::string_view text) { return parse<nlohmann::json>(text); }

nlohmann::ordered_json parseOrderedJson(std::string_view text) {
  return parse<nlohmann::ordered_json>(text);
}

const nlohmann::json& member(const nlohmann::json& object, const char* key) {
  static const nlohmann::json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string_view reasonOf(const nlohmann::json::exception& error) {
  std::string_view reason = error.what();
  reason.remove_prefix(reason.find(' ') + 1);
  return reason.substr(0, reason.find("; last read"));
}

std::string jsonLine(const JsonOutput& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, JsonOutput::error_handler_t::replace) + '\n';
}

double shortest(float value) {
  const std::string digits = fmt::format("{}", value);
  double wide = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  return wide;
}

} // namespace ingot
