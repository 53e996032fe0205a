#include "training/data/shard.h"

#include "runtime/base/refuse.h"
#include "training/data/formats.h"
#include "training/data/spool.h"
#include "training/data/unpacker.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace ingot {

namespace {

struct LlmcFormat {
  int32_t magic;
  int32_t version;
  int idBytes;
};

constexpr size_t kLlmcHeaderBytes = 1024;
constexpr std::array<LlmcFormat, 2> kLlmcFormats = {{{20240520, 1, 2}, {20240801, 7, 4}}};

/// So many tokens are enough to recognise a file of another kind or vocabulary.
constexpr int64_t kGlanceTokens = 1 << 14;

/// Ids are read in any order, so a compressed file is unpacked into a temporary one.
std::shared_ptr<const WatchedFile> openUnpacked(const std::filesystem::path& path) {
  Unpacker source(path);
  if (!source.isCompressed())
    return source.file();
  File copy = File::temporary();
  std::string part(Spool::kBufferBytes, 0);
  while (const size_t count = source.read(part))
    copy.write(std::as_bytes(std::span(part).first(count)));
  return std::make_shared<const WatchedFile>(std::move(copy));
}

/// Whether, taken as `Id`, the values have upper halves that are far too small to be ids as well.
template <class Id> bool looksLike(std::string_view bytes) {
  constexpr int kHalf = 4 * sizeof(Id);
  constexpr Id kLargestVocabulary = 1 << 20;
  constexpr size_t kFewestIds = 4;
  std::vector<Id> ids(bytes.size() / sizeof(Id));
  if (ids.size() < kFewestIds)
    return false;
  bytes.copy(reinterpret_cast<char*>(ids.data()), ids.size() * sizeof(Id));
  Id lower = 0;
  Id largest = 0;
  for (const Id id : ids) {
    lower = std::max<Id>(lower, id & ((Id{1} << kHalf) - 1));
    largest = std::max(largest, id);
  }
  // In a vocabulary as small as DNA's, both halves are small.
  return largest < kLargestVocabulary && lower > 16 * (largest >> kHalf);
}

} // namespace

Shard::Shard(std::shared_ptr<const WatchedFile> file, std::string name)
    : name_(std::move(name)), file_(std::move(file)), size_(static_cast<int64_t>(file_->size())) {}

Shard Shard::ofText(std::shared_ptr<const WatchedFile> file, std::string name) {
  Shard shard(std::move(file), std::move(name));
  shard.isText_ = true;
  return shard;
}

Shard Shard::ofTokenFile(const std::filesystem::path& path, int idBytes) {
  if (idBytes < 0 || idBytes > 8 || std::popcount(static_cast<unsigned>(idBytes)) > 1)
    refuse("an id has 1, 2, 4 or 8 bytes, not {}", idBytes);
  Shard shard(openUnpacked(path), fmt::format("the token file '{}'", path.c_str()));
  const std::string start = shard.bytesAt(0, 4 * kGlanceTokens);
  if (const auto header = headerOf<TokenFileHeader>(start); header.magic == kTokenFileMagic) {
    shard.parseOwn(header);
    shard.checkContents();
  } else if (hasTokenHeader(start)) {
    shard.parseLlmc(headerOf<LlmcHeader>(start));
  } else {
    if (idBytes == 0)
      shard.checkLooksLikeUint16(path, start);
    shard.parseBare(idBytes == 0 ? 2 : idBytes);
  }
  if (shard.size_ == 0)
    refuse("{} holds no tokens", shard.name_);
  return shard;
}

Shard Shard::ofPrivate(File file, std::string name) {
  Shard shard(std::make_shared<const WatchedFile>(std::move(file)), std::move(name));
  shard.parseOwn(headerOf<TokenFileHeader>(shard.bytesAt(0, sizeof(TokenFileHeader))));
  return shard;
}

std::string Shard::bytesAt(uint64_t offset, uint64_t count) const {
  std::string bytes(std::min(count, file_->size() - offset), 0);
  file_->read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void Shard::parseOwn(const TokenFileHeader& header) {
  if (header.version > kTokenFileVersion)
    refuse("{} is of format version {}, and this release reads up to {}; use a later release",
           name_, header.version, kTokenFileVersion);
  const uint64_t size = file_->size();
  if (header.checksum != header.expectedChecksum() ||
      !std::has_single_bit(unsigned{header.idBytes}) || header.idBytes > sizeof(int32_t))
    refuse("{} is damaged: its header does not match its checksum; make it again", name_);
  if (header.tokens > size || header.documents > size ||
      header.maskOffset() + (header.maskBlocks() * sizeof(MaskBlock)) != size)
    refuse("{} is damaged or cut short: {} bytes do not hold exactly {} tokens; make it again",
           name_, size, header.tokens);
  header_ = header;
  idsOffset_ = sizeof(header);
  idBytes_ = static_cast<int>(header.idBytes);
  size_ = static_cast<int64_t>(header.tokens);
}

void Shard::checkContents() const {
  const TokenFileHeader blank = header_->blank();
  uint64_t contents = 0;
  for (uint64_t offset = 0, end = 0; end <= file_->size(); offset = end) {
    end = offset + Spool::kBufferBytes;
    if (end > header_->documentsOffset())
      end += (end - header_->documentsOffset()) % sizeof(StoredDocument);
    std::string part = bytesAt(offset, end - offset);
    if (offset == 0)
      std::memcpy(part.data(), &blank, sizeof blank);
    contents = checksumOf(std::as_bytes(std::span(part)), contents);
  }
  if (contents != header_->contents)
    refuse("{} is damaged: its contents do not match their checksum; make it again", name_);
}

void Shard::parseLlmc(const LlmcHeader& header) {
  const auto* format = std::ranges::find(kLlmcFormats, header.magic, &LlmcFormat::magic);
  if (format == kLlmcFormats.end() || format->version != header.version)
    refuse("{} is llm.c's, but its format {} version {} is not one that holds training tokens",
           name_, header.magic, header.version);
  idBytes_ = format->idBytes;
  size_ = header.tokens;
  if (size_ < 0 || kLlmcHeaderBytes + (size_ * idBytes_) != file_->size())
    refuse("{} is damaged or cut short: {} bytes do not hold exactly {} tokens; make it again",
           name_, file_->size(), size_);
  idsOffset_ = kLlmcHeaderBytes;
}

void Shard::checkLooksLikeUint16(const std::filesystem::path& path, std::string_view start) const {
  constexpr size_t kShortestText = 16;
  if (const ForeignFormat* format = foreignFormatOf(start, ".bin"))
    refuseFormat(path, *format);
  if (start.size() >= kShortestText && areText(start) && start.find('\0') == std::string_view::npos)
    refuse("{} holds text; give it a name without .bin or, if it is ids after all, their type with "
           "--token-dtype (TextOptions::idBytes)",
           name_);
  const int bits = looksLike<uint64_t>(start) ? 64 : 32;
  if (bits == 64 || looksLike<uint32_t>(start))
    refuse(
        "{0} has no header, and its ids look {1} bits wide, not 16; say which with --token-dtype "
        "uint{1} or uint16 (TextOptions::idBytes)",
        name_, bits);
}

void Shard::parseBare(int idBytes) {
  if (size_ % idBytes != 0)
    refuse("{} has no header, and its {} bytes are not a whole number of uint{} ids", name_, size_,
           8 * idBytes);
  idBytes_ = idBytes;
  size_ /= idBytes;
  isText_ = idBytes == 1;
}

TokenFileInfo Shard::describe() const {
  TokenFileInfo info = {.format = idsOffset_ > 0 ? "llm.c" : "bare",
                        .idBytes = idBytes_,
                        .tokens = size_,
                        .documents = documents()};
  if (header_) {
    info.format = "ingot";
    info.version = static_cast<int>(header_->version);
    info.largestId = static_cast<int64_t>(header_->largestId);
    info.tokenizer = header_->tokenizer;
    return info;
  }
  std::vector<int32_t> ids;
  for (int64_t offset = 0; offset < size_; offset += kGlanceTokens) {
    ids.resize(std::min(kGlanceTokens, size_ - offset));
    read(offset, ids);
    info.largestId = std::max<int64_t>(info.largestId, std::ranges::max(ids));
  }
  return info;
}

void Shard::checkMadeBy(const Tokenizer& tokenizer) const {
  if (!header_)
    return;
  if (header_->tokenizer != tokenizer.fingerprint(0) ||
      header_->configured != configuredDigest(tokenizer, *header_))
    refuse("{} was made with {} tokenizer{}; make it again with the model's", name_,
           header_->tokenizer == 0 ? "no" : "another", holdsChats() ? " or chat template" : "");
  if (documents() == 0)
    return;
  Document first = {};
  read(0, std::span(&first, 1));
  // In version 1, every document ends in the end-of-text token.
  auto end = static_cast<int32_t>(header_->end - 1);
  if (header_->version == 1)
    read(first.end - 1, std::span(&end, 1));
  if (const std::optional<int32_t> own = tokenizer.endOfText(); own && end != *own)
    refuse("{} was made with another end token than the tokenizer's '{}'; make it again with the "
           "model's folder as the tokenizer",
           name_, tokenizer.decode({&*own, 1}));
  // A chat starts as its template says.
  if (first.isChat)
    return;
  std::vector<int32_t> start(std::min(std::ssize(tokenizer.prefix()), first.end));
  read(0, start);
  if (start != tokenizer.prefix() || prefix() > std::ssize(start))
    refuse("{} was made with another start token; make it again with the model's tokenizer", name_);
}

void Shard::checkMadeLike(const Shard& other) const {
  if (!header_ || !other.header_ || holdsBytes() || other.holdsBytes())
    return;
  const bool endsDiffer =
      header_->end != other.header_->end && header_->end > 0 && other.header_->end > 0;
  if (madeBy() != other.madeBy() || endsDiffer)
    refuse("{} was made with another {} than {}; make them again with the same", name_,
           madeBy() != other.madeBy() ? "tokenizer" : "end token", other.name_);
}

void Shard::limitTo(int64_t vocabulary) {
  vocabulary_ = std::min<int64_t>(vocabulary, INT32_MAX);
  if (header_) {
    if (static_cast<int64_t>(header_->largestId) >= vocabulary_)
      refuse("{} holds ids up to {}, outside the model's vocabulary of {}; give the --tokenizer "
             "that made it, or a model of that many tokens",
             name_, header_->largestId, vocabulary);
    return;
  }
  if (isText_ && vocabulary > UINT8_MAX)
    return;
  const int64_t end = isText_ ? size_ : std::min(size_, kGlanceTokens);
  std::vector<int32_t> tokens(kGlanceTokens);
  for (int64_t offset = 0; offset < end; offset += kGlanceTokens)
    read(offset, std::span(tokens).first(std::min(kGlanceTokens, end - offset)));
}

template <class Id> void Shard::copy(int64_t offset, std::span<int32_t> tokens) const {
  constexpr size_t kPartIds = 4096;
  std::array<Id, kPartIds> part;
  while (!tokens.empty()) {
    const std::span ids = std::span(part).first(std::min(kPartIds, tokens.size()));
    file_->read(idsOffset_ + (offset * sizeof(Id)), std::as_writable_bytes(ids));
    const auto found =
        std::ranges::find_if(ids, [&](Id id) { return std::cmp_greater_equal(id, vocabulary_); });
    if (found != ids.end())
      refuse("{} holds the {} {} at offset {}, outside the model's vocabulary of {}{}", name_,
             isText_ ? "byte" : "id", uint64_t{*found}, offset + (found - ids.begin()), vocabulary_,
             isText_ ? "; a vocabulary of 256 covers any text" : "");
    std::ranges::copy(ids, tokens.begin());
    tokens = tokens.subspan(ids.size());
    offset += std::ssize(ids);
  }
}

void Shard::read(int64_t offset, std::span<int32_t> tokens) const {
  if (idBytes_ == 1)
    copy<uint8_t>(offset, tokens);
  else if (idBytes_ == 2)
    copy<uint16_t>(offset, tokens);
  else if (idBytes_ == 4)
    copy<uint32_t>(offset, tokens);
  else
    copy<uint64_t>(offset, tokens);
}

void Shard::readLabels(int64_t offset, std::span<int32_t> labels) const {
  read(offset, labels);
  if (!holdsChats())
    return;
  const uint64_t skipped = offset % 8;
  const std::string mask =
      bytesAt(header_->maskOffset() + (offset / 8), (skipped + labels.size() + 7) / 8);
  for (uint64_t bit = skipped; int32_t& label : labels) {
    if ((static_cast<uint8_t>(mask[bit / 8]) & (1U << (bit % 8))) != 0)
      label = kPaddingLabel;
    ++bit;
  }
}

void Shard::read(int64_t first, std::span<Document> documents) const {
  // Each document starts where the one before it ends.
  std::vector<StoredDocument> stored(documents.size() + 1);
  const int64_t missing = first == 0 ? 1 : 0;
  file_->read(header_->documentsOffset() + ((first - 1 + missing) * sizeof(StoredDocument)),
              std::as_writable_bytes(std::span(stored).subspan(missing)));
  for (size_t i = 0; i < documents.size(); ++i) {
    const int64_t begin = stored[i].end;
    const auto [end, prompt] = stored[i + 1];
    // Nothing comes before the first token to predict it from.
    const int64_t unlearnt = std::max<int64_t>(prompt, 1);
    if (begin < 0 || end < 0 || end > size_ || unlearnt >= end - begin)
      refuse("{} is damaged: document {} cannot be tokens {} to {}; make it again", name_,
             first + i + 1, begin, end);
    documents[i] = {begin, begin + unlearnt, end, prompt == kChatPrompt};
  }
}

uint64_t Shard::checksum() const {
  return header_ ? header_->checksum : file_->checksum() + idBytes_;
}

uint64_t Shard::sampledDigest(uint64_t seed) const {
  const uint64_t size = file_->size();
  const uint64_t glance = header_ ? sizeof(*header_) : std::min<uint64_t>(size, kGlanceTokens);
  seed += size;
  for (const uint64_t offset : {uint64_t{0}, size - glance}) {
    std::string bytes = bytesAt(offset, glance);
    if (header_ && offset < sizeof(TokenFileHeader)) {
      const auto older =
          std::bit_cast<std::array<char, sizeof(TokenFileHeader)>>(header_->asVersion1());
      std::ranges::copy(std::span(older).subspan(offset), bytes.begin());
    }
    seed = checksumOf(std::as_bytes(std::span(bytes)), seed);
  }
  return seed;
}

} // namespace ingot
