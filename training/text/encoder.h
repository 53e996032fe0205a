// Takes a text through a tokenizer's stages: added tokens, normalizers, splits and merges.
#pragma once

#include "training/text/added_tokens.h"
#include "training/text/bpe.h"
#include "training/text/pattern.h"

namespace ingot {

/// Bytes of a text, or tokens, from `begin` up to `end`.
struct Extent {
  size_t begin;
  size_t end;
};

/// Threads may share one.
class Encoder {
public:
  explicit Encoder(TokenizerSpec spec);
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  struct Options {
    /// The text follows other text, so no space is put before it.
    bool continues = false;
    /// Refuses a character that has no token.
    bool isLossless = false;
  };
  /// Appends to `ids`. `drain`, if there is one, is called on the way and may empty them.
  void encode(std::string_view text, Options options, std::vector<int32_t>& ids,
              const std::function<void()>& drain = {}) const;

  /// Encodes a text that is partly untrusted, losslessly. No special token and none of `guarded`
  /// comes of a spelling that overlaps one of the `untrusted` bytes. Each of `sought` changes from
  /// bytes to the tokens that overlap them. Both lists ascend, and their extents are disjoint.
  std::vector<int32_t> encodeGuarded(std::string_view text, const std::vector<Extent>& untrusted,
                                     std::span<const int32_t> guarded,
                                     std::vector<Extent>& sought) const;

  const TokenizerSpec& spec() const { return spec_; }
  int64_t vocabulary() const { return std::ssize(bytes_); }
  /// What the token decodes to.
  std::string_view bytesOf(int32_t id) const { return bytes_[id]; }

private:
  class Pass;
  struct Splitter {
    Pattern pattern;
    bool keepsMatches;
    bool keepsGaps;
  };

  static std::vector<Splitter> compile(const std::vector<Split>& splits);

  TokenizerSpec spec_;
  AddedTokens rawTokens_;
  AddedTokens normalizedTokens_;
  std::vector<Splitter> splitters_ = compile(spec_.splits);
  std::vector<Splitter> lastSplitters_ = compile(spec_.lastSplits);
  Bpe bpe_{spec_.bpe};
  std::vector<std::string> bytes_;
  std::vector<bool> isSpecial_;
  std::vector<bool> isAdded_;
};

} // namespace ingot
