// The little JSON that `--json` prints.
#pragma once

#include "tools/cli/flag.h"

#include <fmt/core.h>

#include <cmath>
#include <span>
#include <string>
#include <string_view>

namespace ingot::cli {

inline FlagGroup jsonFlag(bool& json) {
  return {"Options",
          {{"--json", "", "Prints the results as one JSON object", toggle(json), Arity::none}}};
}

class JsonObject {
public:
  /// A number keeps the digits to round-trip; one that is not finite is null.
  template <class Number> JsonObject& number(std::string_view key, Number value) {
    return add(key, std::isfinite(value) ? fmt::format("{}", value) : "null");
  }

  /// `key` and `value` must be valid UTF-8.
  JsonObject& string(std::string_view key, std::string_view value) {
    return add(key, quoted(value));
  }

  JsonObject& strings(std::string_view key, std::span<const std::string> values) {
    std::string list;
    for (const std::string& value : values)
      list += (list.empty() ? "" : ",") + quoted(value);
    return add(key, '[' + list + ']');
  }

  JsonObject& object(std::string_view key, const JsonObject& value) {
    return add(key, '{' + value.members_ + '}');
  }

  JsonObject& objects(std::string_view key, std::span<const JsonObject> values) {
    std::string list;
    for (const JsonObject& value : values)
      list += (list.empty() ? "{" : ",{") + value.members_ + '}';
    return add(key, '[' + list + ']');
  }

  void print() const { fmt::print("{{{}}}\n", members_); }

private:
  static std::string quoted(std::string_view text) {
    std::string escaped;
    for (const char byte : text) {
      if (byte == '"' || byte == '\\' || static_cast<uint8_t>(byte) < ' ')
        escaped += fmt::format("\\u{:04x}", static_cast<int>(byte));
      else
        escaped += byte;
    }
    return '"' + escaped + '"';
  }

  JsonObject& add(std::string_view key, std::string_view value) {
    members_ += fmt::format("{}{}:{}", members_.empty() ? "" : ",", quoted(key), value);
    return *this;
  }

  std::string members_;
};

} // namespace ingot::cli
