// Text files as people save them: UTF-8 or UTF-16, with or without a byte-order mark.
#pragma once

#include "runtime/file.h"

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace ingot {

/// Gives a file's text as UTF-8, a part at a time. Throws an InputError that names the line where
/// it is not text.
class TextReader {
public:
  explicit TextReader(const std::filesystem::path& path);

  /// Whole characters, which last until the next call. Empty at the end.
  std::string_view next();

private:
  enum class Encoding : uint8_t { utf8, utf16Little, utf16Big };

  void detectEncoding();
  /// These fill `text_` from `raw` up to the first fault, and return the bytes that they used.
  size_t takeUtf8(std::string_view raw);
  size_t takeUtf16(std::string_view raw);

  std::filesystem::path path_;
  File file_;
  uint64_t size_;
  uint64_t offset_ = 0;
  int64_t line_ = 1;
  Encoding encoding_ = Encoding::utf8;
  std::string raw_;
  std::string text_;
};

/// The whole of such a file, if it is no larger than a configuration or a tokenizer can be.
std::string readText(const std::filesystem::path& path);

} // namespace ingot
