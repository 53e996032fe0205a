#include "training/text/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace ingot {

namespace {

/// Merging takes 50 bytes of memory for each byte, so a longer word is taken in parts.
constexpr size_t kPartBytes = 1 << 12;

/// A token of the word, in a list from which merges unlink it.
struct Link {
  int64_t previous;
  int64_t next;
};

/// A merge of the token at `position` with the next. An earlier merge may have outdated it.
struct Candidate {
  int32_t rank;
  int64_t position;

  auto operator<=>(const Candidate&) const = default;
};

/// From `start` on, `ids` has an entry for each byte of a word. Keeps the tokens among those, and
/// appends to `ends` where each ends.
void compact(std::vector<int32_t>& ids, size_t start, std::vector<size_t>& ends) {
  size_t kept = start;
  for (size_t at = start; at < ids.size(); ++at) {
    if (ids[at] >= 0) {
      ids[kept++] = ids[at];
      ends.push_back(0);
    }
    if (kept > start)
      ends.back() = at + 1 - start;
  }
  ids.resize(kept);
}

} // namespace

Bpe::Bpe(const BpeSpec& spec) : spec_(spec), slots_(std::bit_ceil((2 * spec.merges.size()) + 1)) {
  for (int32_t rank = 0; rank < std::ssize(spec.merges); ++rank) {
    const Merge& merge = spec.merges[rank];
    slots_[slotOf(merge.left, merge.right)] = {merge.left, merge.right, rank};
  }
  byteTokens_.fill(kNone);
  for (int32_t id = 0; id < std::ssize(spec.tokens); ++id) {
    if (spec.tokens[id].size() == 1)
      byteTokens_[static_cast<uint8_t>(spec.tokens[id].front())] = id;
    else if (!spec.tokens[id].empty() && firstUnit(spec.tokens[id]) == spec.tokens[id])
      characters_.emplace(spec.tokens[id], id);
  }
  const std::span<const int32_t> ofBytes =
      spec.byCharacters ? std::span(spec.fallback) : std::span<const int32_t>(byteTokens_);
  hasAllBytes_ = !ofBytes.empty() && std::ranges::count(ofBytes, kNone) == 0;
  findJoins();
  words_.reserve(spec.tokens.size());
  std::vector<int32_t> ids;
  for (int32_t id = 0; id < std::ssize(spec.tokens); ++id) {
    ids.clear();
    if (!spec.ignoresMerges)
      encode(spec.tokens[id], ids);
    if (spec.ignoresMerges || (ids.size() == 1 && ids.front() == id))
      words_.emplace(spec.tokens[id], id);
  }
}

void Bpe::findJoins() {
  if (!spec_.byCharacters || spec_.ignoresMerges || tokenOfUnit(spec_.space) == kNone ||
      firstUnit(spec_.space) != spec_.space)
    joinsSpace_.set();
  for (const Merge& merge : spec_.merges) {
    if (joinsSpace_.all())
      return;
    const std::string& left = spec_.tokens[merge.left];
    // These tokens do not spell the text that they stand for.
    const auto standsIn = [&](int32_t id) {
      return id == spec_.unknown || spec_.tokens[id].starts_with("<0x") || spec_.tokens[id].empty();
    };
    if (standsIn(merge.left) || standsIn(merge.right))
      joinsSpace_.set();
    else if (spec_.tokens[merge.right].starts_with(spec_.space))
      joinsSpace_.set(static_cast<uint8_t>(left.back()));
  }
}

size_t Bpe::firstPart(std::string_view text) const {
  if (!spec_.byCharacters)
    return text.size();
  size_t at = text.find(spec_.space, 1);
  while (at < text.size() && joinsSpace_[static_cast<uint8_t>(text[at - 1])])
    at = text.find(spec_.space, at + 1);
  return std::min(at, text.size());
}

size_t Bpe::slotOf(int32_t left, int32_t right) const {
  const uint64_t pair = (static_cast<uint64_t>(left) << 32U) | static_cast<uint32_t>(right);
  const size_t mask = slots_.size() - 1;
  size_t slot = ((pair * 0x9e3779b97f4a7c15) >> 32U) & mask;
  while (slots_[slot].rank != kNone && (slots_[slot].left != left || slots_[slot].right != right))
    slot = (slot + 1) & mask;
  return slot;
}

void Bpe::encode(std::string_view word, std::vector<int32_t>& ids,
                 const std::function<void()>& drain) const {
  if (const auto found = words_.find(word); found != words_.end()) {
    ids.push_back(found->second);
    return;
  }
  if (word.size() > kPartBytes)
    encodeLong(word, ids, drain);
  else
    appendMerged(word, ids);
}

void Bpe::locate(std::string_view word, std::vector<int32_t>& ids,
                 std::vector<size_t>& ends) const {
  if (const auto found = words_.find(word); found != words_.end()) {
    ids.push_back(found->second);
    ends.push_back(word.size());
    return;
  }
  const size_t start = ids.size();
  appendUnits(word, ids);
  merge(std::span(ids).subspan(start));
  compact(ids, start, ends);
}

void Bpe::spell(std::string_view word, std::vector<int32_t>& ids, std::vector<size_t>& ends) const {
  const size_t start = ids.size();
  appendUnits(word, ids);
  compact(ids, start, ends);
}

void Bpe::appendMerged(std::string_view word, std::vector<int32_t>& ids) const {
  const size_t start = ids.size();
  appendUnits(word, ids);
  merge(std::span(ids).subspan(start));
  ids.erase(std::remove(ids.begin() + start, ids.end(), kNone), ids.end());
}

void Bpe::encodeLong(std::string_view word, std::vector<int32_t>& ids,
                     const std::function<void()>& drain) const {
  // A long run of bytes that start no token would be merged again with each part.
  std::string kept;
  if (firstUnknown(word) < word.size()) {
    bool followsUnknown = false;
    for (std::string_view unit; !word.empty(); word.remove_prefix(unit.size())) {
      unit = firstUnit(word);
      const bool isFused = std::exchange(followsUnknown, isUnknown(unit)) && spec_.fusesUnknown;
      if (!followsUnknown || (spec_.unknown && !isFused))
        kept += unit;
    }
    word = kept;
  }
  const std::vector<bool> starts = tokenStarts(word);
  for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    end = std::min(begin + kPartBytes, word.size());
    while (end < word.size() && !starts[end])
      ++end;
    appendMerged(word.substr(begin, end - begin), ids);
    if (drain)
      drain();
  }
}

// A sequence of tokens is a word's encoding exactly if each two neighbours are what their own bytes
// merge into. So a new part is merged together with the last tokens before it, and with more of
// those tokens until the first of them comes out unchanged. All tokens before that one are then
// final.
std::vector<bool> Bpe::tokenStarts(std::string_view word) const {
  std::vector<bool> starts(word.size());
  std::vector<int32_t> merged;
  for (size_t done = 0; done < word.size(); done += kPartBytes) {
    size_t from = done;
    for (size_t back = 16; true; back *= 2) {
      from -= std::min(from, back);
      while (from > 0 && !starts[from])
        --from;
      merged.clear();
      appendUnits(word.substr(from, done + kPartBytes - from), merged);
      merge(merged);
      size_t length = 1;
      while (from + length < done && !starts[from + length] && merged[length] == kNone)
        ++length;
      if (from == 0 || (starts[from + length] && merged[length] != kNone))
        break;
    }
    for (size_t at = 0; at < merged.size(); ++at)
      starts[from + at] = merged[at] != kNone;
  }
  return starts;
}

size_t Bpe::firstLost(std::string_view word) const {
  const size_t lost = spec_.unknown ? std::string_view::npos : firstUnknown(word);
  return lost < word.size() && words_.contains(word) ? std::string_view::npos : lost;
}

std::string_view Bpe::firstUnit(std::string_view word) const {
  size_t length = 1;
  while (spec_.byCharacters && length < word.size() && continuesCharacter(word[length]))
    ++length;
  return word.substr(0, length);
}

int32_t Bpe::tokenOfUnit(std::string_view unit) const {
  if (unit.size() == 1)
    return byteTokens_[static_cast<uint8_t>(unit.front())];
  const auto found = characters_.find(unit);
  return found == characters_.end() ? kNone : found->second;
}

bool Bpe::isUnknown(std::string_view unit) const {
  const auto hasNoFallback = [&](char byte) {
    return spec_.fallback.empty() || spec_.fallback[static_cast<uint8_t>(byte)] == kNone;
  };
  return std::ranges::any_of(unit, hasNoFallback) && tokenOfUnit(unit) == kNone;
}

size_t Bpe::firstUnknown(std::string_view word) const {
  for (size_t at = 0; !hasAllBytes_ && at < word.size();) {
    const std::string_view unit = firstUnit(word.substr(at));
    if (isUnknown(unit))
      return at;
    at += unit.size();
  }
  return std::string_view::npos;
}

void Bpe::appendUnits(std::string_view word, std::vector<int32_t>& ids) const {
  size_t at = ids.size();
  ids.resize(at + word.size(), kNone);
  bool followsUnknown = false;
  for (std::string_view unit; !word.empty(); word.remove_prefix(unit.size()), at += unit.size()) {
    unit = firstUnit(word);
    ids[at] = tokenOfUnit(unit);
    const bool isFused =
        std::exchange(followsUnknown, ids[at] == kNone && isUnknown(unit)) && spec_.fusesUnknown;
    if (followsUnknown && !isFused)
      ids[at] = spec_.unknown.value_or(kNone);
    else if (!followsUnknown && ids[at] == kNone)
      std::ranges::transform(unit, &ids[at],
                             [&](char byte) { return spec_.fallback[static_cast<uint8_t>(byte)]; });
  }
}

void Bpe::merge(std::span<int32_t> word) const {
  thread_local std::vector<Candidate> heap;
  thread_local std::vector<Link> links;
  const int64_t size = std::ssize(word);
  const auto consider = [&](int64_t position) {
    if (position < 0 || links[position].next == size)
      return;
    const int32_t rank = slots_[slotOf(word[position], word[links[position].next])].rank;
    if (rank == kNone)
      return;
    heap.push_back({rank, position});
    std::ranges::push_heap(heap, std::greater());
  };

  heap.clear();
  links.resize(size);
  for (int64_t position = 0, previous = -1; position < size; ++position) {
    if (word[position] == kNone)
      continue;
    links[position] = {previous, size};
    if (previous >= 0)
      links[previous].next = position;
    consider(std::exchange(previous, position));
  }
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater());
    const auto [rank, position] = heap.back();
    heap.pop_back();
    const Merge& merge = spec_.merges[rank];
    const int64_t next = links[position].next;
    if (word[position] != merge.left || next == size || word[next] != merge.right)
      continue;
    word[position] = merge.result;
    word[next] = kNone;
    links[position].next = links[next].next;
    if (links[next].next < size)
      links[links[next].next].previous = position;
    consider(links[position].previous);
    consider(position);
  }
}

} // namespace ingot
