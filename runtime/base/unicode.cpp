#include "runtime/base/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>

namespace ingot {

namespace {

bool isAscii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

const uint8_t* bytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

void appendNormalized(std::string& result, std::string_view text, NormalForm form) {
  const auto options = utf8proc_option_t(UTF8PROC_STABLE | (form.compatible ? UTF8PROC_COMPAT : 0) |
                                         (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(bytesOf(text), std::ssize(text), &mapped, options);
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(mapped, std::free);
  if (length < 0)
    throw std::bad_alloc();
  result.append(reinterpret_cast<const char*>(mapped), length);
}

} // namespace

size_t validLength(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const std::string_view rest = text.substr(length);
    int32_t code = 0;
    const utf8proc_ssize_t bytes =
        isAscii(rest.front()) ? 1 : utf8proc_iterate(bytesOf(rest), std::ssize(rest), &code);
    if (bytes < 0)
      break;
    length += bytes;
  }
  return length;
}

std::string asciiLowerCase(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

std::string utf8Of(int32_t character) {
  std::array<uint8_t, 4> bytes = {};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(character, bytes.data())};
}

Character firstCharacter(std::string_view text) {
  int32_t code = 0;
  const size_t bytes = utf8proc_iterate(bytesOf(text), std::ssize(text), &code);
  return {code, bytes};
}

Character lastCharacter(std::string_view text) {
  size_t start = text.size() - 1;
  while (continuesCharacter(text[start]))
    --start;
  return firstCharacter(text.substr(start));
}

CharacterClass classOf(int32_t character) {
  constexpr int32_t kNextLine = 0x85;
  const utf8proc_category_t category = utf8proc_category(character);
  if ((character >= '\t' && character <= '\r') || character == kNextLine ||
      (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP))
    return CharacterClass::space;
  const bool isWord = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
  return isWord ? CharacterClass::word : CharacterClass::other;
}

std::string normalize(std::string_view text, NormalForm form) {
  std::string result;
  result.reserve(text.size());
  // ASCII is in every form and joins nothing before it, so most text needs no look-up.
  while (!text.empty()) {
    const size_t start = std::ranges::find_if_not(text, isAscii) - text.begin();
    const size_t end = std::find_if(text.begin() + start, text.end(), isAscii) - text.begin();
    const size_t base = start - std::min<size_t>(start, 1);
    result += text.substr(0, base);
    appendNormalized(result, text.substr(base, end - base), form);
    text.remove_prefix(end);
  }
  return result;
}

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

} // namespace ingot
