// The files that TextData reads: text, JSON Lines (.jsonl or .ndjson) and token files (.bin).
// Wherever a tokenizer is null, each byte is a token.
#pragma once

#include <ingot/data.h>
#include <ingot/tokenizer.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

namespace ingot {

/// `files`, with each folder replaced by the .txt, JSON Lines or .bin files under it, by name.
std::vector<std::filesystem::path> listDataFiles(const Files& files);

/// Whether they are JSON Lines, or token files made from those. A model that trains on them should
/// have the input "documents".
bool holdsDocuments(const Files& files);

/// Tokenises text or JSON Lines into a token file, which trains as they would and opens at once.
/// It takes little memory however large they are, and a failure leaves `output` as it was.
TextCounts writeTokenFile(const Files& files, const Tokenizer* tokenizer,
                          const std::filesystem::path& output);

/// Gives the ids of the files, a part at a time, and adds no special tokens. `ends` marks the last
/// part of a file or a document, which may be empty.
void readTokens(const Files& files, const Tokenizer* tokenizer,
                const std::function<void(std::span<const int32_t> ids, bool ends)>& onIds);

} // namespace ingot
