#include "runtime/text/text_reader.h"

#include "runtime/refuse.h"
#include "runtime/text/unicode.h"

#include <ingot/types.h>

#include <algorithm>

namespace ingot {

namespace {

using namespace std::string_view_literals;

constexpr uint64_t kPartBytes = 1 << 18;

constexpr int32_t kHighSurrogates = 0xd800;
constexpr int32_t kLowSurrogates = 0xdc00;
constexpr int32_t kSurrogates = 0x400;

bool isSurrogate(int32_t unit, int32_t first) {
  return unit >= first && unit < first + kSurrogates;
}

} // namespace

TextReader::TextReader(const std::filesystem::path& path)
    : path_(path), file_(File::openToRead(path)), size_(file_.size()) {
  detectEncoding();
}

void TextReader::detectEncoding() {
  std::string start(std::min<uint64_t>(size_, 4), '\0');
  file_.read(0, std::as_writable_bytes(std::span(start)));
  if (start == "\xff\xfe\0\0"sv || start == "\0\0\xfe\xff"sv)
    refuse("'{}' is UTF-32; save it as UTF-8", path_.c_str());
  if (start.starts_with("\x1f\x8b") || start == "\x28\xb5\x2f\xfd" || start == "PK\3\4")
    refuse("'{}' is compressed; unpack it first", path_.c_str());

  // Without a mark, UTF-16 shows by the zero half of each Latin character.
  const auto hasZerosAt = [&](int half) {
    return start.size() == 4 && start[half] == 0 && start[half + 2] == 0 && start[1 - half] != 0;
  };
  if (start.starts_with("\xef\xbb\xbf")) {
    offset_ = 3;
  } else if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    encoding_ = start.starts_with("\xff") ? Encoding::utf16Little : Encoding::utf16Big;
    offset_ = 2;
  } else if (hasZerosAt(0) || hasZerosAt(1)) {
    encoding_ = hasZerosAt(1) ? Encoding::utf16Little : Encoding::utf16Big;
  }
}

std::string_view TextReader::next() {
  raw_.resize(std::min(kPartBytes, size_ - offset_));
  file_.read(offset_, std::as_writable_bytes(std::span(raw_)));
  // What stops this part, be it only a character cut in two, starts the next.
  const size_t used = encoding_ == Encoding::utf8 ? takeUtf8(raw_) : takeUtf16(raw_);
  if (used == 0 && !raw_.empty())
    refuse("'{}' line {}: the byte {:#04x} at offset {} is not {}; save the file as UTF-8",
           path_.c_str(), line_, static_cast<uint8_t>(raw_.front()), offset_,
           encoding_ == Encoding::utf8 ? "UTF-8" : "UTF-16");
  offset_ += used;
  line_ += std::ranges::count(text_, '\n');
  return text_;
}

size_t TextReader::takeUtf8(std::string_view raw) {
  text_ = raw.substr(0, validLength(raw));
  return text_.size();
}

size_t TextReader::takeUtf16(std::string_view raw) {
  const size_t high = encoding_ == Encoding::utf16Little ? 1 : 0;
  const auto unitAt = [&](size_t at) {
    return (static_cast<uint8_t>(raw[at + high]) * 256) + static_cast<uint8_t>(raw[at + 1 - high]);
  };
  text_.clear();
  size_t used = 0;
  for (; used + 2 <= raw.size(); used += 2) {
    int32_t code = unitAt(used);
    if (isSurrogate(code, kLowSurrogates))
      break;
    if (isSurrogate(code, kHighSurrogates)) {
      if (used + 4 > raw.size() || !isSurrogate(unitAt(used + 2), kLowSurrogates))
        break;
      used += 2;
      code = 0x10000 + ((code - kHighSurrogates) * kSurrogates) + (unitAt(used) - kLowSurrogates);
    }
    appendUtf8(text_, code);
  }
  return used;
}

std::string readText(const std::filesystem::path& path) {
  constexpr uint64_t kMaxBytes = 256_MiB;
  if (const uint64_t bytes = File::openToRead(path).size(); bytes > kMaxBytes)
    refuse("'{}' has {}, and the limit for such a file is {}", path.c_str(), formatBytes(bytes),
           formatBytes(kMaxBytes));
  TextReader reader(path);
  std::string text;
  for (std::string_view part = reader.next(); !part.empty(); part = reader.next())
    text += part;
  return text;
}

} // namespace ingot
