// Recognises, by a file's first bytes, the formats that Ingot cannot train on.
#pragma once

#include <filesystem>
#include <string_view>

namespace ingot {

struct ForeignFormat {
  std::string_view signature;
  size_t offset;
  /// "a Parquet file"
  const char* name;
  /// What the user can do. Null if the format holds nothing that could be meant as a corpus.
  const char* advice = nullptr;
};

/// Null for an unknown format. A table needs a header line, or else the `extension` .csv or .tsv.
const ForeignFormat* foreignFormatOf(std::string_view start, std::string_view extension);
[[noreturn]] void refuseFormat(const std::filesystem::path& path, const ForeignFormat& format);

/// Whether the bytes have more control characters than any text has, as UTF-16 does.
bool areBinary(std::string_view bytes);
/// Whether the bytes are UTF-8 and not binary. The last character may be cut.
bool areText(std::string_view bytes);

} // namespace ingot
