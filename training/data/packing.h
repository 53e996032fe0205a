#pragma once

#include "training/data/corpus.h"

#include <ingot/data.h>

#include <cstdint>
#include <optional>
#include <span>

namespace ingot {

/// The label that cross-entropy ignores by default.
inline constexpr int32_t kPaddingLabel = -100;

/// The inputs of a language model, or one row of them. `documents` is empty if the model lacks that
/// input.
struct TokenArrays {
  std::span<int32_t> ids;
  std::span<int32_t> labels;
  std::span<int32_t> documents;
};

/// Sequence packing: a corpus's documents in their order, in rows of `seq` inputs. A document of n
/// tokens takes n - 1 places, since its last token is only a label.
///
/// A document that fits a row is never cut. A longer one runs on over several rows. If it has a
/// prompt, it loses as much of the prompt's start as it must, but keeps the prompt's last half row
/// and the tokenizer's prefix.
class Packing {
public:
  /// Documents share rows only if the model has the input "documents". The documents that reach
  /// beyond the token `heldOutFrom` get rows of their own.
  Packing(const Corpus& corpus, TokenShape shape, int64_t heldOutFrom);

  int64_t rows() const { return rows_; }
  /// The rows that come before the held-out rows.
  int64_t trainingRows() const { return trainingRows_; }
  int64_t cutPrompts() const { return cutPrompts_; }

  /// Writes over the start of `row`, which holds padding, and returns the number of its targets.
  int64_t read(const Corpus& corpus, int64_t index, const TokenArrays& row) const;

private:
  /// The tokens [begin, end), which lie in the documents [document, documentsEnd).
  struct Row {
    int64_t begin;
    int64_t end;
    int64_t document;
    int64_t documentsEnd;
  };

  /// The rows, in a file, so that they take no memory.
  std::optional<File> table_;
  int64_t rows_ = 0;
  int64_t trainingRows_ = 0;
  int64_t cutPrompts_ = 0;
};

} // namespace ingot
