#include "runtime/data/encode.h"

#include "runtime/text/text_reader.h"
#include "runtime/text/unicode.h"

#include <ingot/tokenizer.h>

#include <algorithm>

namespace ingot {

namespace {

/// Far more than an added token is long, or than a pattern looks beyond a word.
constexpr size_t kContextBytes = 512;
constexpr int kMostTrials = 32;
constexpr uint64_t kPartBytes = 1 << 18;

/// `at`, or the start of the character that it is in.
size_t characterStart(std::string_view text, size_t at) {
  while (at < text.size() && (static_cast<uint8_t>(text[at]) & 0xc0U) == 0x80)
    --at;
  return at;
}

bool cuttingChangesNothing(std::string_view text, size_t at, const Tokenizer& tokenizer) {
  const size_t begin = characterStart(text, at - std::min(at, kContextBytes));
  const size_t end = characterStart(text, at + kContextBytes);
  std::vector<int32_t> apart = tokenizer.encode(text.substr(begin, at - begin));
  std::ranges::copy(tokenizer.encode(text.substr(at, end - at)), std::back_inserter(apart));
  return apart == tokenizer.encode(text.substr(begin, end - begin));
}

/// A late place beyond `after` where the text can be cut with no effect on its ids, or 0. Which
/// places those are depends on the tokenizer, so it tries out the ends of words.
size_t findCut(std::string_view text, size_t after, const Tokenizer& tokenizer) {
  size_t at = characterStart(text, text.size() - std::min(text.size(), kContextBytes));
  for (int trials = 0; at > after && trials < kMostTrials;) {
    const Character before = lastCharacter(text.substr(0, at));
    const CharacterClass kind = classOf(before.code);
    if (kind != CharacterClass::space && kind != classOf(firstCharacter(text.substr(at)).code)) {
      if (cuttingChangesNothing(text, at, tokenizer))
        return at;
      ++trials;
    }
    at -= before.bytes;
  }
  return 0;
}

void readBytes(const std::filesystem::path& path,
               const std::function<void(std::span<const int32_t>)>& onIds) {
  const File file = File::openToRead(path);
  const uint64_t size = file.size();
  std::string part;
  for (uint64_t offset = 0; offset < size; offset += part.size()) {
    part.resize(std::min(kPartBytes, size - offset));
    file.read(offset, std::as_writable_bytes(std::span(part)));
    onIds(encodeText(part, nullptr));
  }
}

} // namespace

std::vector<int32_t> encodeText(std::string_view text, const Tokenizer* tokenizer) {
  if (tokenizer)
    return tokenizer->encode(text);
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  return {bytes, bytes + text.size()};
}

void encodeFile(const std::filesystem::path& path, const Tokenizer* tokenizer,
                const std::function<void(std::span<const int32_t>)>& onIds) {
  if (!tokenizer) {
    readBytes(path, onIds);
    return;
  }
  TextReader reader(path);
  std::string pending;
  for (std::string_view part = reader.next(); !part.empty(); part = reader.next()) {
    const size_t searched = pending.size();
    pending += part;
    const size_t cut = findCut(pending, searched, *tokenizer);
    onIds(tokenizer->encode(std::string_view(pending).substr(0, cut)));
    pending.erase(0, cut);
  }
  onIds(tokenizer->encode(pending));
}

} // namespace ingot
