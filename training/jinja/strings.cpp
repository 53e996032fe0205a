#include "training/jinja/strings.h"

#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"

#include <utf8proc.h>

#include <cstring>

namespace ingot::jinja {

namespace {

/// Each piece becomes a value, which takes far more memory than its bytes.
constexpr size_t kMaxPieces = size_t{1} << 20U;

using Pieces = std::vector<std::string_view>;

void add(Pieces& pieces, std::string_view piece) {
  if (pieces.size() == kMaxPieces)
    refuse("a string splits into more than the limit of {} pieces", kMaxPieces);
  pieces.push_back(piece);
}

/// Python also counts the four separators from U+001C on.
bool isSpace(int32_t code) {
  return (code >= 0x1c && code <= 0x1f) || classOf(code) == CharacterClass::space;
}

/// Removes characters from one side, left or right, while they satisfy `isRemoved`.
template <class Predicate>
std::string_view removeWhile(std::string_view text, Side side, const Predicate& isRemoved) {
  while (!text.empty()) {
    const auto [code, bytes] = side == Side::left ? firstCharacter(text) : lastCharacter(text);
    if (!isRemoved(code, text.substr(side == Side::left ? 0 : text.size() - bytes, bytes)))
      break;
    side == Side::left ? text.remove_prefix(bytes) : text.remove_suffix(bytes);
  }
  return text;
}

Pieces splitWords(std::string_view text, int64_t cuts, Side from) {
  Pieces words;
  for (text = strip(text, from); !text.empty(); text = strip(text, from)) {
    const std::string_view rest =
        removeWhile(text, from, [&](int32_t code, auto) { return cuts == 0 || !isSpace(code); });
    add(words, text.substr(from == Side::left ? 0 : rest.size(), text.size() - rest.size()));
    text = rest;
    cuts -= cuts > 0 ? 1 : 0;
  }
  return words;
}

bool endsLine(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

} // namespace

int64_t countCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return !continuesCharacter(byte); });
}

size_t offsetOfCharacter(std::string_view text, int64_t index) {
  size_t at = 0;
  while (at < text.size() && (continuesCharacter(text[at]) || index-- > 0))
    ++at;
  return at;
}

size_t search(std::string_view text, std::string_view part, size_t from) {
  if (from > text.size() || part.empty())
    return text.find(part, from);
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

std::string_view strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters) {
  // Each character of the text is sought among them.
  constexpr size_t kMaxCharacters = 256;
  if (characters && characters->size() > kMaxCharacters)
    refuse("strip takes at most {} bytes of characters", kMaxCharacters);
  const auto isRemoved = [&](int32_t code, std::string_view character) {
    return characters ? characters->find(character) != std::string_view::npos : isSpace(code);
  };
  if (side != Side::right)
    text = removeWhile(text, Side::left, isRemoved);
  return side == Side::left ? text : removeWhile(text, Side::right, isRemoved);
}

Pieces split(std::string_view text, std::optional<std::string_view> separator, int64_t cuts,
             Side from) {
  Pieces pieces;
  if (!separator) {
    pieces = splitWords(text, cuts, from);
  } else if (separator->empty()) {
    refuse("the separator is empty");
  } else if (from == Side::left) {
    for (size_t at = 0; cuts != 0 && (at = search(text, *separator)) < text.size();) {
      add(pieces, text.substr(0, at));
      text.remove_prefix(at + separator->size());
      cuts -= cuts > 0 ? 1 : 0;
    }
    add(pieces, text);
  } else {
    const std::string mirror(text.rbegin(), text.rend());
    for (const std::string_view piece :
         split(mirror, std::string(separator->rbegin(), separator->rend()), cuts, Side::left))
      add(pieces,
          text.substr(text.size() - (piece.data() - mirror.data()) - piece.size(), piece.size()));
  }
  if (from == Side::right)
    std::ranges::reverse(pieces);
  return pieces;
}

Pieces splitLines(std::string_view text, bool keepsEnds) {
  Pieces lines;
  while (!text.empty()) {
    const std::string_view rest =
        removeWhile(text, Side::left, [](int32_t code, auto) { return !endsLine(code); });
    const size_t length = text.size() - rest.size();
    size_t ending = rest.empty() ? 0 : firstCharacter(rest).bytes;
    ending += rest.starts_with("\r\n") ? 1 : 0;
    add(lines, text.substr(0, length + (keepsEnds ? ending : 0)));
    text.remove_prefix(length + ending);
  }
  return lines;
}

Pieces splitCharacters(std::string_view text) {
  Pieces characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size()))
    add(characters, text.substr(0, firstCharacter(text).bytes));
  return characters;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t count,
             Budget& budget) {
  Text result;
  std::string_view rest = text.view();
  for (bool isFirst = true; count != 0; isFirst = false) {
    size_t at = search(rest, old);
    // An empty string is found before each character, and at the end.
    if (old.empty() && !isFirst)
      at = rest.empty() ? std::string_view::npos : firstCharacter(rest).bytes;
    if (at == std::string_view::npos)
      break;
    result.append(text, rest.substr(0, at));
    budget.spendOnBytes(replacement.footprint() + 16);
    result.append(replacement);
    rest.remove_prefix(at + old.size());
    count -= count > 0 ? 1 : 0;
  }
  result.append(text, rest);
  return result;
}

Text changeCase(const Text& text, Casing casing) {
  constexpr int32_t kSharpS = 0xdf;
  Text result;
  bool raises = casing != Casing::lower;
  text.forEachRun(text.view(), [&](std::string_view run, Source source) {
    std::string changed;
    while (!run.empty()) {
      const auto [code, bytes] = firstCharacter(run);
      if (raises && code == kSharpS)
        changed += casing == Casing::upper ? "SS" : "Ss";
      else
        changed += utf8Of(raises ? utf8proc_toupper(code) : utf8proc_tolower(code));
      const bool isCased = utf8proc_toupper(code) != utf8proc_tolower(code);
      raises = casing == Casing::upper || (casing == Casing::title && !isCased);
      run.remove_prefix(bytes);
    }
    result.append(changed, source);
  });
  return result;
}

Text escapeMarkup(const Text& text) {
  constexpr std::string_view kUnsafe = "&<>'\"";
  constexpr const char* kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Text result;
  text.forEachRun(text.view(), [&](std::string_view run, Source source) {
    for (size_t at = 0; (at = run.find_first_of(kUnsafe)) < run.size(); run.remove_prefix(at + 1)) {
      result.append(run.substr(0, at), source);
      result.append(kEntities[kUnsafe.find(run[at])], source);
    }
    result.append(run, source);
  });
  return result;
}

} // namespace ingot::jinja
