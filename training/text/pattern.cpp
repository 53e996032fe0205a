#include "training/text/pattern.h"

#include "runtime/base/refuse.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

namespace ingot {

namespace {

bool isLetter(char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); }

std::string describeError(int code) {
  std::array<PCRE2_UCHAR, 256> message = {};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

std::string translate(std::string_view expression) {
  const auto reject = [&](std::string_view syntax) {
    refuse("the syntax '{}' in the pattern '{}' is not supported", syntax, expression);
  };
  std::string result;
  bool isInClass = false;
  for (size_t at = 0; at < expression.size();) {
    const std::string_view rest = expression.substr(at);
    std::string_view item = rest.substr(0, rest.starts_with('\\') ? 2 : 1);
    if (item == "\\p" || item == "\\P" || item == "\\x") {
      if (!rest.substr(2).starts_with('{') || rest.find('}') == std::string_view::npos)
        reject(item);
      item = rest.substr(0, rest.find('}') + 1);
    } else if (item.size() == 2 && isLetter(item[1])) {
      if (std::string_view("sSdDrntf").find(item[1]) == std::string_view::npos)
        reject(item);
    } else if (isInClass ? item == "[" || rest.starts_with("&&")
                         : rest.starts_with("}+") || rest.starts_with("(?m")) {
      reject(rest.substr(0, 3));
    } else if (item == "[" || item == "]") {
      isInClass = item == "[";
    }
    at += item.size();
    // PCRE2's own \s also takes U+180E, which Unicode no longer counts as a space.
    if (item == "\\s")
      item = "\\p{White_Space}";
    else if (item == "\\S")
      item = "\\P{White_Space}";
    result += item;
  }
  return result;
}

} // namespace

Pattern::Pattern(std::string_view translated, std::string_view shown, uint32_t options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                            PCRE2_UTF | PCRE2_UCP | options, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_)
    refuse("the pattern '{}' does not compile: {}", shown, describeError(error));
}

Pattern Pattern::ofPython(std::string_view expression) {
  return {expression, expression, PCRE2_ANCHORED | PCRE2_NEVER_BACKSLASH_C};
}

Pattern::Pattern(std::string_view expression)
    : Pattern(translate(expression), expression, PCRE2_MULTILINE) {
  uint32_t matchesEmpty = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matchesEmpty);
  if (matchesEmpty != 0)
    refuse("the pattern '{}' can match no text at all, which is not supported", expression);
  // Where the system forbids JIT compilation, matching is only slower.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::string_view Pattern::find(std::string_view text, size_t start) const {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> kMatch(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), start, PCRE2_NO_UTF_CHECK, kMatch.get(), nullptr);
  if (result == PCRE2_ERROR_NOMATCH)
    return text.substr(text.size());
  if (result < 0)
    refuse("a regular expression failed on this text: {}", describeError(result));
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(kMatch.get());
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

std::string literalPattern(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos)
      pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

} // namespace ingot
