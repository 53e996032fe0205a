// What the start of a file shows of formats that are not data to train on.
#pragma once

#include <filesystem>
#include <string_view>

namespace ingot {

struct ForeignFormat {
  std::string_view signature;
  size_t offset;
  /// "a Parquet file"
  const char* name;
  /// The way out. Null if the format holds nothing that could be meant as a corpus.
  const char* advice = nullptr;
};

/// Null if it is none that is known. Tables need a header, or else the `extension` .csv or .tsv.
const ForeignFormat* foreignFormatOf(std::string_view start, std::string_view extension);
[[noreturn]] void refuseFormat(const std::filesystem::path& path, const ForeignFormat& format);

/// Whether more of them are control characters than any text has, such as half of UTF-16.
bool areBinary(std::string_view bytes);
/// Whether they are UTF-8 and not binary. The last character may be cut.
bool areText(std::string_view bytes);

} // namespace ingot
