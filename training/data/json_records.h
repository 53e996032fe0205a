// Records in JSON: objects one after another, as in JSON Lines, or in an array.
#pragma once

#include "training/parquet/record.h"

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace ingot {

/// Throws an InputError that names the line of anything but a record.
void readJsonRecords(const std::filesystem::path& path, const OnRecord& onRecord);

enum class FirstRecord : uint8_t {
  none,
  /// A JSON object, but with none of the keys that documents have.
  foreign,
  usable,
};

/// Classifies the start of a text, which may be cut anywhere.
FirstRecord firstRecordOf(std::string_view start);

} // namespace ingot
