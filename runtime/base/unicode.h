#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ingot {

/// The length of the longest start of `text` that is whole UTF-8 characters.
size_t validLength(std::string_view text);

std::string asciiLowerCase(std::string_view text);

/// Control characters and broken UTF-8, which could upset a terminal, become '?'.
std::string printable(std::string_view text);

inline bool continuesCharacter(char byte) { return (static_cast<uint8_t>(byte) & 0xc0U) == 0x80; }

std::string utf8Of(int32_t character);

// These take valid UTF-8.

struct Character {
  int32_t code;
  size_t bytes;
};

Character firstCharacter(std::string_view text);
Character lastCharacter(std::string_view text);

enum class CharacterClass : uint8_t {
  /// Unicode's White_Space.
  space,
  /// Letters, their marks, and numbers.
  word,
  other,
};

CharacterClass classOf(int32_t character);

struct NormalForm {
  /// NFC and NFKC
  bool composed;
  /// NFKC and NFKD
  bool compatible;
};

std::string normalize(std::string_view text, NormalForm form);

} // namespace ingot
