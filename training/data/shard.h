#pragma once

#include "training/data/token_format.h"
#include "training/data/watched_file.h"

#include <ingot/token_file.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace ingot {

/// The label that cross-entropy ignores by default.
inline constexpr int32_t kPaddingLabel = -100;

/// A document's token offsets. The tokens in [targets, end) are learnt, and there is at least one.
/// Of a chat, only those are that the mask leaves.
struct Document {
  int64_t begin;
  int64_t targets;
  int64_t end;
  bool isChat = false;
};

/// One file of tokens. Every fault in it is an InputError.
class Shard {
public:
  /// Each byte is a token. `name` is for messages.
  static Shard ofText(std::shared_ptr<const WatchedFile> file, std::string name);
  /// A token file of Ingot's, which is checked whole; of llm.c's; or of bare ids: see
  /// `TextOptions::idBytes`.
  static Shard ofTokenFile(const std::filesystem::path& path, int idBytes);
  /// A token file of Ingot's that nobody writes to. Only its header is checked.
  static Shard ofPrivate(File file, std::string name);
  /// For a token file of Ingot's.
  void checkContents() const;

  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  int64_t documents() const { return header_ ? static_cast<int64_t>(header_->documents) : 0; }
  bool holdsChats() const { return header_ && header_->hasMask; }
  bool isText() const { return isText_; }
  bool holdsBytes() const { return idBytes_ == 1; }
  /// The tokenizer's fingerprint, and the length of the prefix that it puts before a document. Both
  /// are 0 if the file does not say.
  uint64_t madeBy() const { return header_ ? header_->tokenizer : 0; }
  int64_t prefix() const { return header_ ? header_->prefix : 0; }
  /// Reads the whole file if its header lacks the largest id.
  TokenFileInfo describe() const;

  /// These refuse tokens that are known to be another tokenizer's, or to have other special tokens.
  void checkMadeBy(const Tokenizer& tokenizer) const;
  void checkMadeLike(const Shard& other) const;
  /// Refuses ids from `vocabulary` on: now if that takes little reading, and else in `read`.
  void limitTo(int64_t vocabulary);

  /// Fills `tokens` with the tokens from `offset` on.
  void read(int64_t offset, std::span<int32_t> tokens) const;
  /// The same, with the ignored label for the tokens of a chat that are not learnt.
  void readLabels(int64_t offset, std::span<int32_t> labels) const;
  /// Fills `documents` with the documents from number `first` on.
  void read(int64_t first, std::span<Document> documents) const;

  /// The checksum of all that a token file holds.
  uint64_t checksum() const;
  /// This shard's part of a sampled fingerprint: the header, or else the size and both ends.
  uint64_t sampledDigest(uint64_t seed) const;

private:
  Shard(std::shared_ptr<const WatchedFile> file, std::string name);

  /// The bytes from `offset` on, as far as the file has them.
  std::string bytesAt(uint64_t offset, uint64_t count) const;
  void parseOwn(const TokenFileHeader& header);
  void parseLlmc(const LlmcHeader& header);
  void checkLooksLikeUint16(const std::filesystem::path& path, std::string_view start) const;
  void parseBare(int idBytes);
  template <class Id> void copy(int64_t offset, std::span<int32_t> tokens) const;

  std::string name_;
  std::shared_ptr<const WatchedFile> file_;
  bool isText_ = false;
  std::optional<TokenFileHeader> header_;
  uint64_t idsOffset_ = 0;
  int idBytes_ = 1;
  int64_t size_;
  int64_t vocabulary_ = INT32_MAX;
};

} // namespace ingot
