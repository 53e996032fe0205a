#include "tools/shared/printable.h"

#include "runtime/base/unicode.h"

namespace ingot::cli {

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    constexpr size_t kLongestCharacter = 4;
    const Character character =
        validLength(text.substr(0, kLongestCharacter)) > 0 ? firstCharacter(text) : Character{0, 1};
    const auto [code, bytes] = character;
    const bool isControl = code < ' ' ? code != '\n' && code != '\t' : code >= 0x7f && code < 0xa0;
    result += isControl ? "?" : text.substr(0, bytes);
    text.remove_prefix(bytes);
  }
  return result;
}

} // namespace ingot::cli
