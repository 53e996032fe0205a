#pragma once

#include "training/text/encoder.h"

#include <ingot/tokenizer.h>

namespace ingot {

struct Tokenizer::Impl {
  static const Impl& of(const Tokenizer& tokenizer) { return *tokenizer.impl_; }

  explicit Impl(Metadata texts);

  const TokenizerSpec& spec() const { return encoder->spec(); }
  /// Whether a text's first space is the one that SentencePiece has put before it.
  bool stripsSpace() const { return spec().bpe.byCharacters && prefixesSpace(spec()); }
  /// Throws an InputError for an id outside the vocabulary.
  int32_t check(int32_t id) const;
  /// `fallback` ends a text if the files name no token for that.
  void setEnds(std::vector<int32_t> configured, std::optional<int32_t> fallback);

  Metadata files;
  std::shared_ptr<const Encoder> encoder;
  /// Of tokenizer.json alone.
  uint64_t fingerprint;
  /// The end tokens, as the files list them.
  std::vector<int32_t> ends;
  std::vector<int32_t> stops;
};

} // namespace ingot
