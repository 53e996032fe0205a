#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::jinja {

struct Token {
  enum class Type : uint8_t {
    /// What lies between tags.
    text,
    /// {{
    outputStart,
    /// {%
    blockStart,
    /// }} or %}
    tagEnd,
    name,
    string,
    number,
    symbol,
    end,
  };

  Type type;
  /// A string's escapes are resolved.
  std::string text;
  int line;
};

/// Cuts a template into tokens, the last of which is `end`. It drops comments, and white space as
/// Jinja does with `trim_blocks` and `lstrip_blocks`. `line` follows it, for messages.
std::vector<Token> tokenize(std::string_view source, int& line);

} // namespace ingot::jinja
