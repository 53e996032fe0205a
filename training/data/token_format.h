// Ingot's token file, little-endian: the header, the ids, zeros up to a multiple of 8 bytes, a
// StoredDocument for each document and, if any is a chat, the mask.
#pragma once

#include "runtime/base/checksum.h"
#include "training/chat/template_files.h"

#include <ingot/tokenizer.h>

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace ingot {

static_assert(std::endian::native == std::endian::little);

/// The first byte keeps any text from passing for a token file.
inline constexpr std::array kTokenFileMagic = {'\x89', 'I', 'N', 'G', 'O', 'T', 'O', 'K'};
inline constexpr uint32_t kTokenFileVersion = 2;

/// The mask has a bit for each token, the lowest first, which is 1 for a chat's tokens that are not
/// learnt.
using MaskBlock = std::array<uint8_t, 16>;
inline constexpr uint64_t kMaskBlockTokens = 8 * sizeof(MaskBlock);

struct StoredDocument {
  /// One past the document's last token, which is where the next document starts.
  int64_t end;
  /// The length of the document's prompt, which is not learnt, or kChatPrompt.
  int64_t prompt;
};

inline constexpr int64_t kChatPrompt = -1;
static_assert(sizeof(StoredDocument) == sizeof(MaskBlock));

struct TokenFileHeader {
  std::array<char, 8> magic = kTokenFileMagic;
  uint32_t version = kTokenFileVersion;
  /// 1, 2 or 4
  uint8_t idBytes : 7 = 0;
  uint8_t hasMask : 1 = 0;
  /// The length of the tokenizer's prefix, which starts each document.
  uint8_t prefix = 0;
  /// `configuredDigest`
  uint16_t configured = 0;
  uint64_t tokens = 0;
  /// 0 for running text.
  uint64_t documents = 0;
  uint32_t largestId = 0;
  /// One more than the end-of-text token that documents were given; 0: none.
  uint32_t end = 0;
  /// `Tokenizer::fingerprint(0)`, or 0 if the ids are the text's bytes.
  uint64_t tokenizer = 0;
  /// The checksum of the whole file, with `blank` for its header. It is computed in parts of 64
  /// KiB, lengthened so as not to cut a StoredDocument or a MaskBlock. Each part's checksum is the
  /// next one's seed. The last part is shorter, and may be empty.
  uint64_t contents = 0;
  uint64_t checksum = 0;

  /// The checksum of the fields before `checksum`.
  uint64_t expectedChecksum() const {
    return checksumOf(std::as_bytes(std::span(this, 1)).first(sizeof(*this) - sizeof(checksum)));
  }
  /// The header as it is known before the first id is written.
  TokenFileHeader blank() const {
    return {.version = 1, .idBytes = idBytes, .tokenizer = tokenizer};
  }
  /// Version 1 has zeros for `prefix`, `configured` and `end`.
  TokenFileHeader asVersion1() const {
    TokenFileHeader older = *this;
    older.version = 1;
    older.end = older.configured = older.prefix = 0;
    older.checksum = older.expectedChecksum();
    return older;
  }
  uint64_t documentsOffset() const { return sizeof(*this) + (((tokens * idBytes) + 7) / 8 * 8); }
  uint64_t maskOffset() const { return documentsOffset() + (documents * sizeof(StoredDocument)); }
  uint64_t maskBlocks() const {
    return hasMask ? (tokens + kMaskBlockTokens - 1) / kMaskBlockTokens : 0;
  }
};

static_assert(sizeof(TokenFileHeader) == 64);

/// A digest of the tokens up to the largest id that only the files beside tokenizer.json add and,
/// for chats, of the templates; 0 for none.
inline uint16_t configuredDigest(const Tokenizer& tokenizer, const TokenFileHeader& header) {
  uint64_t templates = 0;
  for (const auto& [name, source] :
       header.hasMask ? chat::templatesIn(tokenizer.files()) : Metadata())
    templates = checksumOf(std::as_bytes(std::span(source)), templates);
  return static_cast<uint16_t>(tokenizer.fingerprint(header.largestId) ^ tokenizer.fingerprint(0) ^
                               templates);
}

/// llm.c's header is 256 int32: the date of the format, a version and the number of tokens.
struct LlmcHeader {
  int32_t magic;
  int32_t version;
  int32_t tokens;
};

/// Zeros stand for what a short file lacks.
template <class Header> Header headerOf(std::string_view start) {
  std::array<char, sizeof(Header)> bytes = {};
  start.copy(bytes.data(), bytes.size());
  return std::bit_cast<Header>(bytes);
}

/// Whether the header is Ingot's or llm.c's. llm.c's weights, tokenizers and evaluation sets start
/// with such a date too.
inline bool hasTokenHeader(std::string_view start) {
  constexpr int32_t kFirstDate = 20240301;
  constexpr int32_t kLastDate = 20240831;
  const int32_t date = headerOf<LlmcHeader>(start).magic;
  return headerOf<TokenFileHeader>(start).magic == kTokenFileMagic ||
         (date >= kFirstDate && date <= kLastDate);
}

} // namespace ingot
