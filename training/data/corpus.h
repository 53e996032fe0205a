#pragma once

#include "training/data/data_file.h"
#include "training/data/shard.h"

#include <ingot/data.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Files as one sequence of tokens, and perhaps of documents.
class Corpus {
public:
  /// Reads each file once, and tokenises those that need it. Throws an InputError for a file that
  /// is unreadable or empty, or has a token outside the vocabulary.
  Corpus(const Files& files, const TextOptions& options);

  int64_t size() const { return parts_.back().end; }
  /// 0 for running text.
  int64_t documents() const { return parts_.back().documentsEnd; }
  int64_t cachedTokens() const { return cachedTokens_; }
  /// For messages: "'a.txt'" or "'a.txt' + 'b.txt'".
  const std::string& name() const { return name_; }
  /// Whether the corpus is text files, read as bytes.
  bool isText() const;
  bool holdsChats() const;
  /// Refuses a corpus whose ids are known to be another tokenizer's.
  void checkMadeLike(const Corpus& other) const;
  /// See `TextData::madeBy`.
  std::optional<uint64_t> madeBy() const;
  /// The length of the tokenizer's prefix, which starts every document.
  int64_t prefix() const { return prefix_; }

  /// Fills `tokens` with the tokens from `offset` on.
  void read(int64_t offset, std::span<int32_t> tokens) const;
  /// The same, with the ignored label for the tokens of a chat that are not learnt.
  void readLabels(int64_t offset, std::span<int32_t> labels) const;
  void forEachDocument(const std::function<void(const Document&, int64_t index)>& visit) const;
  /// The file and the line of a chat, by its number from 0.
  std::string placeOfChat(int64_t index) const;

  /// The checksum of all tokens, as they were when the corpus was opened. For text that is read as
  /// bytes, it does not depend on how the text is cut into files.
  uint64_t checksum() const { return checksum_.value(); }
  /// See `sampledChecksum`.
  uint64_t sampledFingerprint(uint64_t seed) const;

private:
  struct Part {
    Shard shard;
    /// The tokens and the documents of this part and all before it.
    int64_t end;
    int64_t documentsEnd;
    /// What was tokenised into the shard, if anything.
    std::vector<DataFile> sources = {};

    int64_t begin() const { return end - shard.size(); }
  };

  void readWith(void (Shard::*readPart)(int64_t, std::span<int32_t>) const, int64_t offset,
                std::span<int32_t> tokens) const;
  void addBytes(std::span<const DataFile> files, const TextOptions& options);
  void addTokens(Shard shard, const TextOptions& options);
  void add(Shard shard, const TextOptions& options);

  std::vector<Part> parts_;
  std::string name_;
  TokenizeOptions tokenizing_;
  int64_t prefix_ = 0;
  int64_t cachedTokens_ = 0;
  Checksum checksum_;
};

} // namespace ingot
