// What a model's token ids mean: the checks that keep its weights, tokenizer and data consistent.
#pragma once

#include <ingot/data.h>
#include <ingot/tokenizer.h>

#include <optional>
#include <string>
#include <string_view>

namespace ingot {

/// In metadata: why a model has no tokenizer, although its ids are not bytes either.
inline constexpr const char* kTokenizerFaultKey = "no_tokenizer";
/// That entry, or nothing.
std::string tokenizerFaultIn(const Metadata& metadata);

/// Without a tokenizer, each byte is a token.
using MaybeTokenizer = std::optional<Tokenizer>;
/// Nothing for an empty path.
MaybeTokenizer loadTokenizer(const std::string& path);

/// The `chosen` tokenizer, or else the one that is stored with `owner`, such as "the checkpoint".
/// A bare tokenizer.json takes its special tokens and files from the other tokenizer. Throws an
/// InputError if the two give ids different meanings.
MaybeTokenizer reconcile(MaybeTokenizer chosen, MaybeTokenizer stored, std::string_view owner);

// `origin` is the metadata of the weights that a command starts from.

/// Throws an InputError if the weights came without a tokenizer, and have learnt bytes or the ids
/// of another tokenizer.
void checkFitsWeights(const MaybeTokenizer& tokenizer, const Metadata& origin, int64_t vocabulary);
/// Throws an InputError if the weights and the data come from different tokenizers. Returns what a
/// checkpoint without a tokenizer records of the data: nothing for bytes, and for ids a tokenizer
/// fault, with the fingerprint of their tokenizer if the files have it.
Metadata checkIds(const Metadata& origin, const Data& data, const Data* validation = nullptr);
/// Throws an InputError if there is a tokenizer `fault` and the files are not token files, since
/// their bytes would be taken for the model's ids.
void checkReadable(const Files& files, std::string_view fault);

} // namespace ingot
