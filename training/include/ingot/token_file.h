// The files that TextData reads: text, JSON and token files, as they are or in gzip or zstd, and
// Parquet.
// Wherever a tokenizer is null, each byte is a token.
#pragma once

#include <ingot/data.h>
#include <ingot/tokenizer.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

enum class DataKind : uint8_t {
  text,
  /// JSON objects, one after another or in an array, or the rows of a Parquet file.
  records,
  tokens,
  /// For TensorData.
  tensors,
};

/// Tells a file's kind by its content. Throws an InputError for any other file, which names its
/// format if it is known.
DataKind kindOfData(const std::filesystem::path& file);

/// `files`, with each folder replaced by the data files under it, in the order of their paths.
std::vector<std::filesystem::path> listDataFiles(const Files& files);

/// Whether the files are records, or token files made from those. A model that trains on them
/// should have the input "documents".
bool holdsDocuments(const Files& files);

/// Tokenises text or records into a token file, which trains to the same bits and opens far sooner.
/// It takes little memory however large the files are, and a failure leaves `output` as it was.
TextCounts writeTokenFile(const Files& files, const Tokenizer* tokenizer,
                          const std::filesystem::path& output, const TokenizeOptions& options = {});

/// Gives the ids of the files, a part at a time, and adds no special tokens but a chat's. `ends`
/// marks the last part of a file or a document, which may be empty. For `idBytes`, see TextOptions.
void readTokens(const Files& files, const Tokenizer* tokenizer,
                const std::function<void(std::span<const int32_t> ids, bool ends)>& onIds,
                int idBytes = 0, const TokenizeOptions& options = {});

struct TokenFileInfo {
  /// "ingot", "llm.c" or "bare".
  std::string format;
  /// 0 unless the format is Ingot's.
  int version = 0;
  int idBytes = 0;
  int64_t tokens = 0;
  /// 0 for running text.
  int64_t documents = 0;
  int64_t largestId = 0;
  /// `Tokenizer::fingerprint(0)`; 0 for bytes, and where the format does not say.
  uint64_t tokenizer = 0;
};

/// Whether the file has a token file's header, or else is a .bin file of no other known format.
bool isTokenFile(const std::filesystem::path& file);
/// Reads the file whole, and throws an InputError if it is damaged.
TokenFileInfo verifyTokenFile(const std::filesystem::path& file, int idBytes = 0);

} // namespace ingot
