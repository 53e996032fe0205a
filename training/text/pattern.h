#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace ingot {

/// A regular expression of a tokenizer.json. These are written for Oniguruma, and run here on
/// PCRE2.
class Pattern {
public:
  /// Throws an InputError for syntax on whose meaning the two engines differ.
  explicit Pattern(std::string_view expression);

  /// An expression for Python's `re.match`, which matches only where the search starts.
  static Pattern ofPython(std::string_view expression);

  /// The first match from `start` on, in valid UTF-8. Without a match, the empty end of `text`.
  std::string_view find(std::string_view text, size_t start) const;

private:
  Pattern(std::string_view translated, std::string_view shown, uint32_t options);

  std::shared_ptr<pcre2_real_code_8> code_;
};

/// The expression that matches `text` and nothing else.
std::string literalPattern(std::string_view text);

} // namespace ingot
