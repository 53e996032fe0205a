// How the compiler and a Decoder agree on the functions that decode. The function
// "decode/COUNT/CONTEXT" takes COUNT more tokens of each sequence of a batch into its KV cache.
#pragma once

#include <string_view>

namespace ingot::format {

inline constexpr std::string_view kDecodePrefix = "decode/";
/// How the names of its caches start.
inline constexpr std::string_view kDecodeCachePrefix = "$decode/";

/// The inputs, all i32: [batch, COUNT]; the position of each row's first token, [batch]; and,
/// unless COUNT is 1, which token of each row is the last that is no padding, [batch].
inline constexpr const char* kDecodeTokens = "decode/tokens";
inline constexpr const char* kDecodePast = "decode/past";
inline constexpr const char* kDecodeLast = "decode/last";
/// The output, [batch, vocab], which follows those last tokens.
inline constexpr const char* kDecodeLogits = "logits";

} // namespace ingot::format
