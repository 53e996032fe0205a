#include "training/data/encode.h"

#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"
#include "training/data/data_file.h"
#include "training/data/ordered_tasks.h"

#include <ingot/tokenizer.h>

#include <algorithm>

namespace ingot {

namespace {

/// Far more than an added token is long, or than a pattern looks beyond a word.
constexpr size_t kContextBytes = 512;
constexpr int kMostTrials = 32;
/// The ids of a longer stretch that cannot be cut are not held in memory.
constexpr size_t kLongestTask = 1 << 20;

/// The start of the character that holds the byte at `at`.
size_t characterStart(std::string_view text, size_t at) {
  while (at < text.size() && continuesCharacter(text[at]))
    --at;
  return at;
}

bool cuttingChangesNothing(std::string_view text, size_t at, const Tokenizer& tokenizer) {
  const size_t begin = characterStart(text, at - std::min(at, kContextBytes));
  const size_t end = characterStart(text, at + kContextBytes);
  std::vector<int32_t> apart = tokenizer.encode(text.substr(begin, at - begin));
  std::ranges::copy(tokenizer.encodeContinuation(text.substr(at, end - at)),
                    std::back_inserter(apart));
  return apart == tokenizer.encode(text.substr(begin, end - begin));
}

/// A late offset beyond `after` at which the text can be cut without changing its ids, or 0. Such
/// offsets depend on the tokenizer, so this function tries out the ends of words.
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

} // namespace

std::vector<int32_t> encodeText(std::string_view text, const Tokenizer* tokenizer, bool continues) {
  if (tokenizer)
    return continues ? tokenizer->encodeContinuation(text) : tokenizer->encode(text);
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  return {bytes, bytes + text.size()};
}

void encodeFile(const std::filesystem::path& path, const Tokenizer* tokenizer, int threads,
                const std::function<void(std::span<const int32_t>, double progress)>& onIds) {
  DataText reader(path);
  const auto deliver = [&](std::span<const int32_t> ids) { onIds(ids, reader.progress()); };
  OrderedTasks<std::vector<int32_t>> tasks(threads, deliver);
  std::string pending;
  bool continues = false;
  const auto encodePending = [&](std::optional<size_t> searched) {
    try {
      const size_t cut = searched ? findCut(pending, *searched, *tokenizer) : pending.size();
      const std::string_view text = std::string_view(pending).substr(0, cut);
      if (!searched || cut > kLongestTask) {
        tasks.finish();
        tokenizer->encode(text, deliver, continues);
      } else if (cut > 0) {
        tasks.add([=, own = std::string(text)] { return encodeText(own, tokenizer, continues); });
      }
      continues |= cut > 0;
      pending.erase(0, cut);
    } catch (const InputError& error) {
      refuse("'{}': {}", path.c_str(), error.what());
    }
  };
  for (std::string_view part = reader.next(); !part.empty(); part = reader.next()) {
    if (!tokenizer) {
      deliver(encodeText(part, nullptr));
      continue;
    }
    const size_t searched = pending.size();
    pending += part;
    encodePending(searched);
  }
  if (tokenizer)
    encodePending(std::nullopt);
}

} // namespace ingot
