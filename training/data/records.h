// Documents in JSON: objects one after another, as in JSON Lines, or in an array.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace ingot {

using OnRecord = std::function<void(std::string_view prompt, std::string_view text)>;

/// Calls `onRecord` with each object's "prompt" and "completion", or with no prompt and its "text".
/// Throws an InputError that names the line of anything else. One record is in memory at a time.
void readRecords(const std::filesystem::path& path, const OnRecord& onRecord);

enum class FirstRecord : uint8_t {
  none,
  /// A JSON object, but with none of the keys that documents have.
  foreign,
  usable,
};

/// Classifies the start of a text, which may be cut anywhere.
FirstRecord firstRecordOf(std::string_view start);

} // namespace ingot
