// Text to ids. Where a tokenizer is null, each byte is a token.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace ingot {

class Tokenizer;

/// With `continues`, the text follows other text, and gets no prefix space.
std::vector<int32_t> encodeText(std::string_view text, const Tokenizer* tokenizer,
                                bool continues = false);

/// Gives the ids of the whole file as one text, a part at a time, with the share of the file that
/// has been read. 0 threads are one for each core.
void encodeFile(const std::filesystem::path& path, const Tokenizer* tokenizer, int threads,
                const std::function<void(std::span<const int32_t>, double progress)>& onIds);

} // namespace ingot
