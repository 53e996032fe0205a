#pragma once

#include "training/text/spec.h"

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ingot {

/// Byte-pair encoding: a word starts as its bytes or its characters, and the adjacent pair with the
/// earliest merge, the leftmost of equals, becomes one token until none is left.
class Bpe {
public:
  /// `spec` must outlive this.
  explicit Bpe(const BpeSpec& spec);

  /// Appends the tokens of `word` to `ids`. Between the parts of a very long word it calls `drain`,
  /// if that is set, which may empty `ids`.
  void encode(std::string_view word, std::vector<int32_t>& ids,
              const std::function<void()>& drain = {}) const;
  /// The same, and appends to `ends` the offset in `word` at which each token ends.
  void locate(std::string_view word, std::vector<int32_t>& ids, std::vector<size_t>& ends) const;
  /// The same as `locate`, without merging.
  void spell(std::string_view word, std::vector<int32_t>& ids, std::vector<size_t>& ends) const;
  /// The length of the first part of `text` that no merge can join to the rest. SentencePiece takes
  /// a whole text for a word, and its parts are far quicker to look up.
  size_t firstPart(std::string_view text) const;
  /// The offset of the first byte that `encode` leaves out, or `npos`.
  size_t firstLost(std::string_view word) const;

private:
  static constexpr int32_t kNone = -1;

  /// An entry of the hash table from a pair of tokens to its place among the merges.
  struct Slot {
    int32_t left = kNone;
    int32_t right = kNone;
    int32_t rank = kNone;
  };

  /// The slot in which that pair is, or would go.
  size_t slotOf(int32_t left, int32_t right) const;
  /// The byte or the character that `word` starts with.
  std::string_view firstUnit(std::string_view word) const;
  int32_t tokenOfUnit(std::string_view unit) const;
  /// Whether neither a token nor those of its bytes can stand for the unit.
  bool isUnknown(std::string_view unit) const;
  size_t firstUnknown(std::string_view word) const;
  /// Appends an id for each byte: the token that starts there, or kNone.
  void appendUnits(std::string_view word, std::vector<int32_t>& ids) const;
  void findJoins();
  /// Leaves kNone where a token was merged into the one before it.
  void merge(std::span<int32_t> word) const;
  void appendMerged(std::string_view word, std::vector<int32_t>& ids) const;
  void encodeLong(std::string_view word, std::vector<int32_t>& ids,
                  const std::function<void()>& drain) const;
  /// The bytes at which a token starts.
  std::vector<bool> tokenStarts(std::string_view word) const;

  const BpeSpec& spec_;
  std::array<int32_t, 256> byteTokens_ = {};
  /// No text is unknown.
  bool hasAllBytes_ = false;
  /// The tokens that are one character of several bytes.
  std::unordered_map<std::string_view, int32_t> characters_;
  /// The bytes after which a merge can join a space.
  std::bitset<256> joinsSpace_;
  std::vector<Slot> slots_;
  /// The words that come out as one token, which are most words of most text.
  std::unordered_map<std::string_view, int32_t> words_;
};

} // namespace ingot
