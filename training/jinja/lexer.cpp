#include "training/jinja/lexer.h"

#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"
#include "training/jinja/strings.h"

#include <charconv>

namespace ingot::jinja {

namespace {

using Type = Token::Type;
constexpr size_t kNowhere = std::string_view::npos;

bool isDigit(char byte) { return byte >= '0' && byte <= '9'; }

bool isInName(char byte) {
  return isDigit(byte) || byte == '_' || (byte >= 'a' && byte <= 'z') ||
         (byte >= 'A' && byte <= 'Z');
}

/// Jinja makes every line end in LF, and drops the last line's ending.
std::string withPlainNewlines(std::string_view source) {
  std::string result;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n"))
      result += source[at] == '\r' ? '\n' : source[at];
  }
  if (result.ends_with('\n'))
    result.pop_back();
  return result;
}

/// Appends what the escape at the start of `rest`, after its backslash, means to Python.
void takeEscape(std::string_view& rest, std::string& text) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  constexpr std::string_view kHexLetters = "xuU";
  const char letter = rest.front();
  const bool isOctal = letter >= '0' && letter <= '7';
  if (const size_t width = kHexLetters.find(letter); width != kNowhere || isOctal) {
    const size_t most = isOctal ? 3 : size_t{2} << width;
    const std::string_view digits = rest.substr(isOctal ? 0 : 1, most);
    uint32_t code = UINT32_MAX;
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, isOctal ? 8 : 16).ptr;
    if ((!isOctal && static_cast<size_t>(end - digits.data()) != most) || code > 0x10ffff ||
        (code >= 0xd800 && code < 0xe000))
      refuse("a string has an escape that is no character");
    text += utf8Of(static_cast<int32_t>(code));
    rest.remove_prefix(end - rest.data());
  } else if (letter == 'N') {
    refuse("the escape \\N is not supported");
  } else if (const size_t known = kLetters.find(letter); known != kNowhere || letter == '\n') {
    text += letter == '\n' ? "" : kMeanings.substr(known, 1);
    rest.remove_prefix(1);
  } else {
    text += '\\';
  }
}

class Lexer {
public:
  Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != kNowhere && rest_.substr(at + 1, 1).find_first_of("{%#") != 0)
        at = rest_.find('{', at + 1);
      takeText(std::min(at, rest_.size()));
      if (rest_.starts_with("{#"))
        skipComment();
      else if (const size_t length = lengthOfBareTag(rest_, "raw"))
        takeRaw(length);
      else if (!rest_.empty())
        takeTag();
    }
    add(Type::end, "");
    return std::move(tokens_);
  }

private:
  void add(Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  void advance(size_t bytes) {
    line_ += std::ranges::count(rest_.substr(0, bytes), '\n');
    rest_.remove_prefix(bytes);
  }

  void skipSpace() { advance(rest_.size() - strip(rest_, Side::left).size()); }

  /// The - or + after a tag's opening, or nothing.
  static std::string_view signOf(std::string_view tag) {
    const std::string_view sign = tag.substr(std::min<size_t>(tag.size(), 2), 1);
    return sign == "-" || sign == "+" ? sign : "";
  }

  /// Takes the text before a tag, without the white space that the tag strips.
  void takeText(size_t length) {
    std::string_view text = rest_.substr(0, length);
    const std::string_view tag = rest_.substr(length);
    if (signOf(tag) == "-") {
      text = strip(text, Side::right);
    } else if (!tag.empty() && signOf(tag).empty() && !tag.starts_with("{{")) {
      const size_t lineStart = text.rfind('\n') + 1;
      const size_t offset = text.data() - source_.data();
      const bool startsLine = lineStart > 0 || offset == 0 || source_[offset - 1] == '\n';
      if (startsLine && strip(text.substr(lineStart), Side::left).empty())
        text = text.substr(0, lineStart);
    }
    if (!text.empty())
      add(Type::text, text);
    advance(length);
  }

  /// Passes the first `length` bytes, which end with a tag, and the white space that it strips.
  void closeTag(size_t length, bool trimsNewline) {
    const char sign = length > 2 ? rest_[length - 3] : ' ';
    advance(length);
    if (sign == '-')
      skipSpace();
    else if (trimsNewline && sign != '+' && rest_.starts_with('\n'))
      advance(1);
  }

  void skipComment() {
    const size_t opening = 2 + signOf(rest_).size();
    const size_t close = rest_.find("#}", opening);
    if (close == kNowhere)
      refuse("a comment is not closed");
    advance(opening);
    closeTag(close - opening + 2, /*trimsNewline=*/true);
  }

  /// The length of {% word %} if `text` starts with that, or else 0.
  static size_t lengthOfBareTag(std::string_view text, std::string_view word) {
    if (!text.starts_with("{%"))
      return 0;
    std::string_view rest = strip(text.substr(2 + signOf(text).size()), Side::left);
    if (!rest.starts_with(word))
      return 0;
    rest = strip(rest.substr(word.size()), Side::left);
    rest.remove_prefix(rest.starts_with('-') || rest.starts_with('+') ? 1 : 0);
    return rest.starts_with("%}") ? text.size() - rest.size() + 2 : 0;
  }

  void takeRaw(size_t opening) {
    closeTag(opening, /*trimsNewline=*/false);
    size_t at = rest_.find("{%");
    while (at != kNowhere && lengthOfBareTag(rest_.substr(at), "endraw") == 0)
      at = rest_.find("{%", at + 1);
    if (at == kNowhere)
      refuse("'raw' has no 'endraw'");
    takeText(at);
    closeTag(lengthOfBareTag(rest_, "endraw"), /*trimsNewline=*/true);
  }

  void takeTag() {
    const bool isBlock = rest_.starts_with("{%");
    add(isBlock ? Type::blockStart : Type::outputStart, rest_.substr(0, 2));
    advance(2 + signOf(rest_).size());
    const std::string_view close = isBlock ? "%}" : "}}";
    const int firstLine = line_;
    int braces = 0;
    for (skipSpace(); !rest_.empty(); skipSpace()) {
      const size_t sign = rest_.front() == '-' || (isBlock && rest_.front() == '+') ? 1 : 0;
      if (braces <= 0 && rest_.substr(sign).starts_with(close)) {
        add(Type::tagEnd, close);
        return closeTag(sign + 2, isBlock);
      }
      braces += static_cast<int>(rest_.front() == '{') - static_cast<int>(rest_.front() == '}');
      takeWord();
    }
    line_ = firstLine;
    refuse("a tag is not closed with {}", close);
  }

  void takeWord() {
    const char first = rest_.front();
    if (first == '"' || first == '\'')
      return takeString();
    Type type = Type::symbol;
    size_t length = 1;
    if (isDigit(first)) {
      type = Type::number;
      length = lengthOfNumber();
    } else if (isInName(first)) {
      type = Type::name;
      length = std::ranges::find_if_not(rest_, isInName) - rest_.begin();
    } else if (std::string_view("+-*/%~[](){}=<>.:|,!").find(first) == kNowhere) {
      refuse("unexpected '{}'", printable(rest_.substr(0, firstCharacter(rest_).bytes)));
    }
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="})
      length = rest_.starts_with(pair) ? 2 : length;
    add(type, rest_.substr(0, length));
    advance(length);
  }

  size_t lengthOfNumber() const {
    const auto digitAt = [&](size_t at) { return at < rest_.size() && isDigit(rest_[at]); };
    const auto digitsFrom = [&](size_t at) {
      return std::min(rest_.find_first_not_of("0123456789_", at), rest_.size());
    };
    size_t length = digitsFrom(0);
    // In `pairs.0.1`, each number is a subscript.
    if (tokens_.back().type == Type::symbol && tokens_.back().text == ".")
      return length;
    if (digitAt(length + 1) && rest_[length] == '.')
      length = digitsFrom(length + 1);
    if (length + 1 < rest_.size() && (rest_[length] == 'e' || rest_[length] == 'E')) {
      const size_t sign = rest_[length + 1] == '-' || rest_[length + 1] == '+' ? 1 : 0;
      length = digitAt(length + 1 + sign) ? digitsFrom(length + 1 + sign) : length;
    }
    return length;
  }

  void takeString() {
    std::string text;
    std::string_view rest = rest_.substr(1);
    while (!rest.empty() && rest.front() != rest_.front()) {
      const char byte = rest.front();
      rest.remove_prefix(1);
      if (byte == '\\' && !rest.empty())
        takeEscape(rest, text);
      else
        text += byte;
    }
    if (rest.empty())
      refuse("a string is not closed");
    add(Type::string, text);
    advance(rest_.size() - rest.size() + 1);
  }

  std::string_view source_;
  std::string_view rest_;
  int& line_;
  std::vector<Token> tokens_;
};

} // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  const std::string text = withPlainNewlines(source);
  if (const size_t valid = validLength(text); valid < text.size()) {
    line += std::count(text.begin(), text.begin() + valid, '\n');
    refuse("the text is not UTF-8");
  }
  return Lexer(text, line).run();
}

} // namespace ingot::jinja
