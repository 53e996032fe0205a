// PTX text as a sequence of tokens.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot::sim {

/// A token is a name, a number, a directive, an opcode with its modifiers, a string or one
/// punctuation mark. At the end of the text it is empty.
class Tokens {
public:
  explicit Tokens(std::string_view text) : rest_(text) { advance(); }

  std::string_view peek() const { return token_; }
  uint32_t line() const { return line_; }

  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// The bits of an integer, or of a float in hexadecimal form, if one is next.
  std::optional<uint64_t> acceptNumber();
  uint64_t takeNumber();

  void skipLine();
  void skipPast(std::string_view token);

  /// Fails with CUDA_ERROR_INVALID_PTX.
  [[noreturn]] void refuse(std::string_view expected) const;

private:
  void advance();
  void skipBlanks();
  size_t tokenLength() const;

  std::string_view rest_;
  std::string_view token_;
  uint32_t line_ = 1;
};

} // namespace ingot::sim
