#include "tests/simulated_gpu/ptx/tokens.h"

#include "tests/simulated_gpu/fault.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace ingot::sim {

namespace {

bool isWordCharacter(unsigned char c) {
  return std::isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

std::optional<uint64_t> parseNumber(std::string_view text) {
  int base = 10;
  if (text.size() > 2 && text[0] == '0' && std::isalpha(static_cast<unsigned char>(text[1]))) {
    base = text[1] == 'b' ? 2 : 16; // 0x is an integer, 0f the bits of an f32 and 0d of an f64
    text.remove_prefix(2);
  }
  if (text.ends_with('U'))
    text.remove_suffix(1);
  uint64_t value = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, value, base);
  return error == std::errc() && end == last ? std::optional(value) : std::nullopt;
}

} // namespace

std::string_view Tokens::take() {
  if (token_.empty())
    refuse("more text");
  const std::string_view token = token_;
  advance();
  return token;
}

bool Tokens::accept(std::string_view token) {
  if (token_ != token)
    return false;
  advance();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token))
    refuse(token);
}

std::optional<uint64_t> Tokens::acceptNumber() {
  if (accept("-"))
    return -takeNumber();
  const std::optional<uint64_t> number = parseNumber(token_);
  if (number)
    advance();
  return number;
}

uint64_t Tokens::takeNumber() {
  const std::optional<uint64_t> number = acceptNumber();
  if (!number)
    refuse("a number");
  return *number;
}

void Tokens::skipLine() {
  for (const uint32_t line = line_; line_ == line && !token_.empty();)
    advance();
}

void Tokens::skipPast(std::string_view token) {
  while (!accept(token))
    take();
}

void Tokens::refuse(std::string_view expected) const {
  fail(CUDA_ERROR_INVALID_PTX, "PTX line {}: expected {}, found '{}'", line_, expected, token_);
}

void Tokens::advance() {
  skipBlanks();
  token_ = rest_.substr(0, tokenLength());
  rest_.remove_prefix(token_.size());
}

void Tokens::skipBlanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//"))
      length = rest_.find('\n');
    else if (rest_.starts_with("/*"))
      length = std::min(rest_.find("*/"), rest_.size()) + 2;
    else if (!std::isspace(static_cast<unsigned char>(rest_[0])))
      return;
    const std::string_view blank = rest_.substr(0, length);
    line_ += std::ranges::count(blank, '\n');
    rest_.remove_prefix(blank.size());
  }
}

size_t Tokens::tokenLength() const {
  if (rest_.starts_with('"'))
    return std::min(rest_.find('"', 1), rest_.size()) + 1;
  if (rest_.empty() || !isWordCharacter(rest_[0]))
    return 1;
  // Directives need no space between them: ".reg.b32" is two tokens.
  const bool directive = rest_[0] == '.';
  size_t length = 1;
  while (length < rest_.size() && !(directive && rest_[length] == '.')) {
    if (isWordCharacter(rest_[length]))
      ++length;
    else if (rest_.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return length;
}

} // namespace ingot::sim
