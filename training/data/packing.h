#pragma once

#include "training/data/corpus.h"

#include <ingot/data.h>

#include <cstdint>
#include <optional>
#include <span>

namespace ingot {

/// The inputs of a language model, or one row of them. `documents` is empty if the model lacks that
/// input.
struct TokenArrays {
  std::span<int32_t> ids;
  std::span<int32_t> labels;
  std::span<int32_t> documents;
};

/// Sequence packing: a corpus's documents in rows of `seq` inputs. A document of n tokens takes
/// n - 1 places, since its last token is only a label.
///
/// A document that fits a row is never cut. A longer one runs on over several rows. If it has a
/// prompt, it loses as much of the prompt's start as it must, but keeps the prompt's last half row
/// and the tokenizer's prefix. A longer chat is treated as `overlong` says.
///
/// Documents fill the rows in their order. In a corpus with chats, the longest go first, each into
/// the fullest row that has room for it.
class Packing {
public:
  /// Documents share rows only if the model has the input "documents". The documents that reach
  /// beyond the token `heldOutFrom` get rows of their own.
  Packing(const Corpus& corpus, TokenShape shape, int64_t heldOutFrom, Overlong overlong);

  int64_t rows() const { return rows_; }
  /// The rows that come before the held-out rows.
  int64_t trainingRows() const { return trainingRows_; }
  /// The counts that depend on the rows' length.
  const TextCounts& counts() const { return counts_; }

  /// Writes over the start of `row`, which holds padding, and returns the number of its targets.
  int64_t read(const Corpus& corpus, int64_t index, const TokenArrays& row) const;

private:
  /// These are files, so that they take no memory: the pieces of all rows, and the number of each
  /// row's first piece.
  std::optional<File> pieces_;
  std::optional<File> starts_;
  int64_t rows_ = 0;
  int64_t trainingRows_ = 0;
  TextCounts counts_;
};

} // namespace ingot
