// What a tokenizer.json says, checked, and free of the many ways to write it.
#pragma once

#include "runtime/base/unicode.h"

#include <ingot/program.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// Found in the text as a whole, before anything is split.
struct AddedToken {
  std::string content;
  int32_t id;
  /// The token is sought after the text is normalised.
  bool normalized;
  /// The token swallows the spaces on that side.
  bool stripsLeft;
  bool stripsRight;
};

/// A normal form, or else a "Replace" of `pattern` by `content`, or a "Prepend" of `content`.
struct Normalizer {
  std::optional<NormalForm> form;
  std::string pattern = {};
  std::string content = {};

  bool prepends() const { return !form && pattern.empty(); }
};

/// The pieces that get a leading space if they have none.
enum class SpacePrefix : uint8_t { never, always, first };

/// Cuts text into a pattern's matches and the gaps between them.
struct Split {
  std::string pattern;
  bool keepsMatches = true;
  bool keepsGaps = true;
};

struct Merge {
  int32_t left;
  int32_t right;
  int32_t result;
};

struct BpeSpec {
  /// The bytes of each id, or with `byCharacters` its spelling. Empty for an id that no bytes can
  /// be merged into.
  std::vector<std::string> tokens;
  /// The first merge has the highest priority.
  std::vector<Merge> merges;
  /// A word that is a token is taken as it is, whatever the merges would make of it.
  bool ignoresMerges = false;
  /// Stands for a byte or a character that has no token. Without it, that is left out.
  std::optional<int32_t> unknown;
  bool fusesUnknown = false;
  /// A word starts as its characters, as in SentencePiece, and not as its bytes.
  bool byCharacters = false;
  /// `byte_fallback`: the ids of <0x00> to <0xFF>, or -1, for a character that has no token.
  std::vector<int32_t> fallback = {};
  /// How the tokens spell a space.
  std::string space = " ";
};

/// The tokenizer's stages, in their order.
struct TokenizerSpec {
  std::vector<AddedToken> added;
  /// The added tokens that only the files beside tokenizer.json name.
  std::vector<AddedToken> configured;
  /// The ids of the added tokens that any of the files calls special.
  std::vector<int32_t> special;
  std::vector<Normalizer> normalizers;
  std::vector<Split> splits;
  /// "Metaspace": in each piece from the splits above, a space becomes `bpe.space`.
  bool marksSpaces = false;
  /// Applies to those pieces too, before the last splits run.
  SpacePrefix addsSpace = SpacePrefix::never;
  std::vector<Split> lastSplits;
  BpeSpec bpe;
  /// What the post-processor puts around a text.
  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;
};

/// Parses tokenizer.json and the other `files`. Throws an InputError that names the field which is
/// wrong or not supported.
TokenizerSpec parseTokenizer(const Metadata& files);

/// Whether a space is put before a text that has none.
bool prefixesSpace(const TokenizerSpec& spec);

std::optional<int32_t> findToken(const TokenizerSpec& spec, std::string_view text);

/// The fingerprint of tokenizer.json alone. Token files hold it, so its definition must never
/// change.
uint64_t fingerprintOf(const TokenizerSpec& spec);
/// A fingerprint with one more token.
uint64_t fingerprintWith(uint64_t hash, const AddedToken& token);

} // namespace ingot
