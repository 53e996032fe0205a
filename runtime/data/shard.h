#pragma once

#include "runtime/data/page_window.h"
#include "runtime/data/token_format.h"
#include "runtime/file.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace ingot {

class Tokenizer;

/// Offsets of tokens. Those in [targets, end) are learnt, and there is at least one.
struct Document {
  int64_t begin;
  int64_t targets;
  int64_t end;
};

/// One mapped file of tokens. Every fault in it is an InputError.
class Shard {
public:
  /// Each byte is a token.
  static Shard ofText(const std::filesystem::path& path);
  /// Ingot's, llm.c's, or nanoGPT's bare uint16.
  static Shard ofTokenFile(const std::filesystem::path& path);
  /// Ingot's, under a `name` for messages.
  static Shard ofTokenFile(const File& file, std::string name);

  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  int64_t documents() const { return std::ssize(documents_); }
  bool isText() const { return isText_; }
  bool holdsBytes() const { return idBytes_ == 1; }

  /// Refuses tokens that are known to be another tokenizer's.
  void checkMadeBy(const Tokenizer& tokenizer) const;
  /// Refuses ids from `vocabulary` on: now if that takes little reading, and else in `read`.
  void limitTo(int64_t vocabulary);

  /// Fills `tokens` with those from `offset` on.
  void read(int64_t offset, std::span<int32_t> tokens, PageWindow& window) const;
  Document document(int64_t index, PageWindow& window) const;
  /// A hash that takes little reading: of all the contents if the header has one, and else of the
  /// size and both ends.
  uint64_t digest(uint64_t seed) const;

private:
  Shard(const File& file, std::string name);

  std::span<const uint8_t> bytes() const { return {mapping_.get(), mapping_.get_deleter().bytes}; }
  void parse();
  void parseOwn();
  void parseForeign();
  template <class Id>
  void copy(int64_t offset, std::span<int32_t> tokens, PageWindow& window) const;

  std::string name_;
  Mapping mapping_;
  bool isText_ = false;
  std::optional<TokenFileHeader> header_;
  const uint8_t* ids_;
  int idBytes_ = 1;
  int64_t size_;
  int64_t vocabulary_ = INT32_MAX;
  std::span<const StoredDocument> documents_;
};

} // namespace ingot
