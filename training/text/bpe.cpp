#include "training/text/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>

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
  }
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

void Bpe::appendMerged(std::string_view word, std::vector<int32_t>& ids) const {
  const size_t start = ids.size();
  appendBytes(word, ids);
  merge(std::span(ids).subspan(start));
  ids.erase(std::remove(ids.begin() + start, ids.end(), kNone), ids.end());
}

void Bpe::encodeLong(std::string_view word, std::vector<int32_t>& ids,
                     const std::function<void()>& drain) const {
  const auto isUnknown = [&](char byte) {
    return byteTokens_[static_cast<uint8_t>(byte)] == kNone;
  };
  std::string kept;
  if (std::ranges::any_of(word, isUnknown)) {
    for (const char byte : word) {
      const bool isFused = spec_.fusesUnknown && !kept.empty() && isUnknown(kept.back());
      if (!isUnknown(byte) || (spec_.unknown && !isFused))
        kept += byte;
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
      appendBytes(word.substr(from, done + kPartBytes - from), merged);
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
  const auto* lost = std::ranges::find_if(
      word, [&](char byte) { return byteTokens_[static_cast<uint8_t>(byte)] == kNone; });
  if (lost == word.end() || spec_.unknown || words_.contains(word))
    return std::string_view::npos;
  return lost - word.begin();
}

void Bpe::appendBytes(std::string_view word, std::vector<int32_t>& ids) const {
  bool followsUnknown = false;
  for (const char byte : word) {
    const int32_t id = byteTokens_[static_cast<uint8_t>(byte)];
    if (id != kNone)
      ids.push_back(id);
    else if (spec_.unknown && !(followsUnknown && spec_.fusesUnknown))
      ids.push_back(*spec_.unknown);
    followsUnknown = id == kNone;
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
  for (int64_t position = 0; position < size; ++position) {
    links[position] = {position - 1, position + 1};
    consider(position);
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
