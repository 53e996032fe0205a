#include "runtime/data/shard.h"

#include "runtime/refuse.h"

#include <ingot/tokenizer.h>

#include <algorithm>
#include <vector>

namespace ingot {

namespace {

/// llm.c's header is 256 int32: the date of the format, a version and the number of tokens.
struct LlmcHeader {
  int32_t magic;
  int32_t version;
  int32_t tokens;
};

struct LlmcFormat {
  int32_t magic;
  int32_t version;
  int idBytes;
};

constexpr size_t kLlmcHeaderBytes = 1024;
constexpr std::array<LlmcFormat, 2> kLlmcFormats = {{{20240520, 1, 2}, {20240801, 7, 4}}};
/// Its weights, tokenizers and evaluation sets are .bin files that start with such a date too.
constexpr int32_t kFirstLlmcMagic = 20240301;
constexpr int32_t kLastLlmcMagic = 20240831;

/// Enough to tell a file of another kind or vocabulary.
constexpr int64_t kGlanceTokens = 1 << 14;

/// Zeros stand for what a short file lacks.
template <class Header> Header headerOf(std::span<const uint8_t> bytes) {
  std::array<uint8_t, sizeof(Header)> start = {};
  std::copy_n(bytes.begin(), std::min(bytes.size(), start.size()), start.begin());
  return std::bit_cast<Header>(start);
}

} // namespace

Shard::Shard(const File& file, std::string name)
    : name_(std::move(name)), mapping_(file.map()), ids_(mapping_.get()),
      size_(std::ssize(bytes())) {}

Shard Shard::ofText(const std::filesystem::path& path) {
  Shard shard(File::openToRead(path), fmt::format("'{}'", path.c_str()));
  shard.isText_ = true;
  return shard;
}

Shard Shard::ofTokenFile(const std::filesystem::path& path) {
  return ofTokenFile(File::openToRead(path), fmt::format("the token file '{}'", path.c_str()));
}

Shard Shard::ofTokenFile(const File& file, std::string name) {
  Shard shard(file, std::move(name));
  shard.parse();
  return shard;
}

void Shard::parse() {
  PageWindow window;
  if (headerOf<TokenFileHeader>(window.moveTo(mapping_, bytes())).magic == kTokenFileMagic)
    parseOwn();
  else
    parseForeign();
  if (size_ == 0)
    refuse("{} holds no tokens", name_);
}

void Shard::parseOwn() {
  const TokenFileHeader& header = header_.emplace(headerOf<TokenFileHeader>(bytes()));
  if (header.version > kTokenFileVersion)
    refuse("{} is of format version {}, and this release reads up to {}; use a later release",
           name_, header.version, kTokenFileVersion);
  const uint64_t size = bytes().size();
  if (header.checksum != header.expectedChecksum() || !std::has_single_bit(header.idBytes) ||
      header.idBytes > sizeof(int32_t))
    refuse("{} is damaged: its header does not match its checksum; make it again", name_);
  if (header.tokens > size || header.documents > size ||
      header.documentsOffset() + (header.documents * sizeof(StoredDocument)) != size)
    refuse("{} is damaged or cut short: {} bytes do not hold exactly {} tokens; make it again",
           name_, size, header.tokens);
  ids_ += sizeof(header);
  idBytes_ = static_cast<int>(header.idBytes);
  size_ = static_cast<int64_t>(header.tokens);
  documents_ = {reinterpret_cast<const StoredDocument*>(mapping_.get() + header.documentsOffset()),
                header.documents};
}

void Shard::parseForeign() {
  const auto header = headerOf<LlmcHeader>(bytes());
  if (header.magic < kFirstLlmcMagic || header.magic > kLastLlmcMagic) {
    if (size_ % 2 != 0)
      refuse("{} has no header, and its {} bytes are not a whole number of uint16 ids", name_,
             size_);
    idBytes_ = 2;
    size_ /= 2;
    return;
  }
  const auto* format = std::ranges::find(kLlmcFormats, header.magic, &LlmcFormat::magic);
  if (format == kLlmcFormats.end() || format->version != header.version)
    refuse("{} is llm.c's, but its format {} version {} is not one that holds training tokens",
           name_, header.magic, header.version);
  idBytes_ = format->idBytes;
  size_ = header.tokens;
  if (size_ < 0 || kLlmcHeaderBytes + (size_ * idBytes_) != bytes().size())
    refuse("{} is damaged or cut short: {} bytes do not hold exactly {} tokens; make it again",
           name_, bytes().size(), size_);
  ids_ += kLlmcHeaderBytes;
}

void Shard::checkMadeBy(const Tokenizer& tokenizer) const {
  if (header_ && header_->tokenizer != tokenizer.fingerprint())
    refuse("{} was made with {} tokenizer; make it again with the model's", name_,
           header_->tokenizer == 0 ? "no" : "another");
}

void Shard::limitTo(int64_t vocabulary) {
  vocabulary_ = std::min<int64_t>(vocabulary, INT32_MAX);
  if (header_) {
    if (static_cast<int64_t>(header_->largestId) >= vocabulary_)
      refuse("{} holds ids up to {}, outside the model's vocabulary of {}", name_,
             header_->largestId, vocabulary);
    return;
  }
  // Every byte fits, so a large corpus is not read before it is needed.
  if (isText_ && vocabulary > UINT8_MAX)
    return;
  const int64_t end = isText_ ? size_ : std::min(size_, kGlanceTokens);
  std::vector<int32_t> tokens(kGlanceTokens);
  PageWindow window;
  for (int64_t offset = 0; offset < end; offset += kGlanceTokens)
    read(offset, std::span(tokens).first(std::min(kGlanceTokens, end - offset)), window);
}

template <class Id>
void Shard::copy(int64_t offset, std::span<int32_t> tokens, PageWindow& window) const {
  const auto ids =
      window.moveTo(mapping_, std::span(reinterpret_cast<const Id*>(ids_) + offset, tokens.size()));
  const auto found = std::ranges::find_if(ids, [&](int64_t id) { return id >= vocabulary_; });
  if (found != ids.end())
    refuse("{} holds the {} {} at offset {}, outside the model's vocabulary of {}{}", name_,
           isText_ ? "byte" : "id", int64_t{*found}, offset + (found - ids.begin()), vocabulary_,
           isText_ ? "; a vocabulary of 256 covers any text" : "");
  std::ranges::copy(ids, tokens.begin());
}

void Shard::read(int64_t offset, std::span<int32_t> tokens, PageWindow& window) const {
  if (idBytes_ == 1)
    copy<uint8_t>(offset, tokens, window);
  else if (idBytes_ == 2)
    copy<uint16_t>(offset, tokens, window);
  else
    copy<uint32_t>(offset, tokens, window);
}

Document Shard::document(int64_t index, PageWindow& window) const {
  window.moveTo(mapping_, documents_.first(index + 1).last(index == 0 ? 1 : 2));
  const int64_t begin = index == 0 ? 0 : documents_[index - 1].end;
  const auto [end, prompt] = documents_[index];
  // Nothing comes before the first token to predict it from.
  const int64_t unlearnt = std::max<int64_t>(prompt, 1);
  if (begin < 0 || end < 0 || end > size_ || unlearnt >= end - begin)
    refuse("{} is damaged: document {} cannot be tokens {} to {}; make it again", name_, index + 1,
           begin, end);
  return {begin, begin + unlearnt, end};
}

uint64_t Shard::digest(uint64_t seed) const {
  PageWindow window;
  const auto all = std::as_bytes(window.moveTo(mapping_, bytes()));
  const size_t glance = header_ ? sizeof(*header_) : std::min<size_t>(all.size(), kGlanceTokens);
  return checksumOf(all.last(glance), checksumOf(all.first(glance), seed + all.size()));
}

} // namespace ingot
