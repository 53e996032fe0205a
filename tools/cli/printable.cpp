#include "tools/cli/printable.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace ingot::cli {

namespace {

/// The bytes of the character that `text` starts with; 0 if it is a control or malformed UTF-8.
size_t printableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t length = std::countl_one(lead);
  if (length == 0)
    return (lead >= ' ' && lead <= '~') || lead == '\n' || lead == '\t' ? 1 : 0;
  if (length < 2 || length > 4 || length > text.size())
    return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (std::countl_one(static_cast<uint8_t>(byte)) != 1)
      return 0;
    code = (code << 6U) | (static_cast<uint8_t>(byte) & 0x3fU);
  }
  // Below these a sequence of 2, 3 or 4 bytes is overlong, or one of the C1 controls.
  constexpr uint32_t kLeast[] = {0xa0, 0x800, 0x10000};
  const bool isSurrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length - 2] && code <= 0x10ffff && !isSurrogate ? length : 0;
}

} // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printableLength(text);
    result += length > 0 ? text.substr(0, length) : "?";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

} // namespace ingot::cli
