#include "runtime/base/text_reader.h"

#include "runtime/base/file.h"
#include "runtime/base/refuse.h"

#include <ingot/types.h>

#include <algorithm>

namespace ingot {

namespace {

using namespace std::string_view_literals;

constexpr size_t kPartBytes = 1 << 16;

struct Mark {
  std::string_view bytes;
  const char* encoding;
};

/// UTF-32LE's mark starts with UTF-16LE's, so it comes first.
constexpr Mark kMarks[] = {{"\xef\xbb\xbf", "UTF-8"},
                           {"\xff\xfe\0\0"sv, "UTF-32LE"},
                           {"\0\0\xfe\xff"sv, "UTF-32BE"},
                           {"\xff\xfe", "UTF-16LE"},
                           {"\xfe\xff", "UTF-16BE"}};

} // namespace

TextReader::TextReader(Source source, std::filesystem::path path)
    : source_(std::move(source)), path_(std::move(path)) {
  fill();
  const auto* mark =
      std::ranges::find_if(kMarks, [&](const Mark& each) { return raw_.starts_with(each.bytes); });
  hasMark_ = mark != std::end(kMarks);
  if (hasMark_) {
    encoding_ = mark->encoding;
    offset_ = mark->bytes.size();
    raw_.erase(0, offset_);
  }
  auto* converter = iconv_open("UTF-8", encoding_);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    refuse("cannot read '{}': this system's iconv lacks {}; save the file as UTF-8", path_.c_str(),
           encoding_);
  converter_.reset(converter);
}

void TextReader::fill() {
  const size_t kept = raw_.size();
  raw_.resize(kPartBytes);
  raw_.resize(kept + source_(std::span(raw_).subspan(kept)));
}

std::string_view TextReader::next() {
  fill();
  text_.resize(2 * raw_.size());
  char* from = raw_.data();
  char* to = text_.data();
  size_t left = raw_.size();
  size_t room = text_.size();
  // The bytes at which iconv stops, if only a character that is cut in two, start the next part.
  iconv(converter_.get(), &from, &left, &to, &room);
  const size_t used = raw_.size() - left;
  if (used == 0 && left > 0)
    refuse("'{}' line {}: the byte {:#04x} at offset {} is not {}; if the file is text, save it as "
           "UTF-8",
           path_.c_str(), line_, static_cast<uint8_t>(raw_.front()), offset_, encoding_);
  raw_.erase(0, used);
  offset_ += used;
  const std::string_view part(text_.data(), to);
  line_ += std::ranges::count(part, '\n');
  return part;
}

std::string readText(const std::filesystem::path& path) {
  constexpr uint64_t kMaxBytes = 256_MiB;
  const File file = File::openToRead(path);
  if (file.size() > kMaxBytes)
    refuse("'{}' has {}, and the limit for such a file is {}", path.c_str(),
           formatBytes(file.size()), formatBytes(kMaxBytes));
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return decodeText(bytes, path);
}

std::string decodeText(std::string_view bytes, const std::filesystem::path& path) {
  std::string text;
  text.reserve(bytes.size());
  TextReader reader(
      [&](std::span<char> room) {
        const size_t count = bytes.copy(room.data(), room.size());
        bytes.remove_prefix(count);
        return count;
      },
      path);
  for (std::string_view part = reader.next(); !part.empty(); part = reader.next())
    text += part;
  return text;
}

} // namespace ingot
