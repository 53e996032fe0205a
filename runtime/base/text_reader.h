// The one place where bytes become text. A byte-order mark decides the encoding, and all else is
// UTF-8.
#pragma once

#include <iconv.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace ingot {

/// Gives text as UTF-8, a part at a time. Throws an InputError that names the line where it is not
/// text.
class TextReader {
public:
  /// Fills the span with the next bytes, and returns their number, which is less only at the end.
  using Source = std::function<size_t(std::span<char>)>;

  /// `path` is for messages.
  TextReader(Source source, std::filesystem::path path);

  /// Whole characters, which last until the next call. Empty at the end.
  std::string_view next();
  /// The line on which the next part starts.
  int64_t line() const { return line_; }
  bool hasMark() const { return hasMark_; }

private:
  void fill();

  Source source_;
  std::filesystem::path path_;
  const char* encoding_ = "UTF-8";
  bool hasMark_ = false;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter_{nullptr,
                                                                               iconv_close};
  /// Bytes that are not decoded yet, and where in the source they start.
  std::string raw_;
  uint64_t offset_ = 0;
  int64_t line_ = 1;
  std::string text_;
};

/// The whole of a file, if it is no larger than a configuration or a tokenizer can be.
std::string readText(const std::filesystem::path& path);
/// The same for bytes that came from `path` in another way, as from a pipe.
std::string decodeText(std::string_view bytes, const std::filesystem::path& path);

} // namespace ingot
