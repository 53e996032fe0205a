// For JSON that others have written.
#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace ingot {

/// Null if there is no such member, since writers differ on leaving one out.
inline const nlohmann::json& member(const nlohmann::json& object, const char* key) {
  static const nlohmann::json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

/// The message without the library's tag, and without the text that it read, which may be huge.
inline std::string_view reasonOf(const nlohmann::json::exception& error) {
  std::string_view reason = error.what();
  reason.remove_prefix(reason.find(' ') + 1);
  return reason.substr(0, reason.find("; last read"));
}

} // namespace ingot
