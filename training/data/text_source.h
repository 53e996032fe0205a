#pragma once

#include "runtime/base/random.h"
#include "training/data/corpus.h"
#include "training/data/packing.h"

#include <ingot/data.h>

#include <memory>

namespace ingot {

/// The rows of one corpus, or of its held-out tail: packed documents, or windows of running text.
class TextSource {
public:
  /// The part to train on.
  TextSource(const Files& files, TokenShape shape, const TextOptions& options);
  TextSource heldOut() const;

  const Corpus& corpus() const { return *corpus_; }
  TextCounts counts() const;
  /// Windows do not overlap here.
  int64_t rows() const;
  /// `seed` is 0 for rows in order.
  uint64_t fingerprint(bool isInOrder, uint64_t seed) const;

  /// These write over a row of padding, and return the number of its targets.
  int64_t readRow(int64_t index, const TokenArrays& row) const;
  /// Each epoch has all rows, in an order of its own.
  int64_t readShuffled(int64_t draw, const RandomStream& random, const TokenArrays& row) const;
  /// The same for documents. A window of running text starts at any token.
  int64_t readRandom(int64_t draw, const RandomStream& random, const TokenArrays& row) const;

private:
  void splitText(const TextOptions& options);
  void splitDocuments(const TextOptions& options);
  int64_t readWindow(int64_t offset, const TokenArrays& row) const;

  std::shared_ptr<const Corpus> corpus_;
  /// Null for running text.
  std::shared_ptr<const Packing> packing_;
  TokenShape shape_;
  /// The part that this reads: tokens of running text, or packed rows.
  int64_t begin_ = 0;
  int64_t end_ = 0;
};

} // namespace ingot
