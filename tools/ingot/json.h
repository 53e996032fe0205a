// The little JSON that `--json` prints.
#pragma once

#include "tools/ingot/flag.h"

#include <fmt/core.h>

#include <cmath>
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

  /// `value` must be valid UTF-8.
  JsonObject& string(std::string_view key, std::string_view value) {
    std::string escaped;
    for (const char byte : value) {
      if (byte == '"' || byte == '\\' || static_cast<uint8_t>(byte) < ' ')
        escaped += fmt::format("\\u{:04x}", static_cast<int>(byte));
      else
        escaped += byte;
    }
    return add(key, '"' + escaped + '"');
  }

  void print() const { fmt::print("{{{}}}\n", members_); }

private:
  JsonObject& add(std::string_view key, std::string_view value) {
    members_ += fmt::format("{}\"{}\":{}", members_.empty() ? "" : ",", key, value);
    return *this;
  }

  std::string members_;
};

} // namespace ingot::cli
