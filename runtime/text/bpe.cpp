#include "runtime/text/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace ingot {

namespace {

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

void Bpe::encode(std::string_view word, std::vector<int32_t>& ids) const {
  if (const auto found = words_.find(word); found != words_.end()) {
    ids.push_back(found->second);
    return;
  }
  const size_t start = ids.size();
  appendBytes(word, ids);
  merge(ids, start);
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

void Bpe::merge(std::vector<int32_t>& ids, size_t start) const {
  // With a heap, a word of a million bytes takes no longer for each than a short one.
  thread_local std::vector<Candidate> heap;
  thread_local std::vector<Link> links;
  int32_t* const word = ids.data() + start;
  const auto size = static_cast<int64_t>(ids.size() - start);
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
  ids.erase(std::remove(ids.begin() + start, ids.end(), kNone), ids.end());
}

} // namespace ingot
