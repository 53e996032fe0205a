// What a model's token ids mean: the checks that keep its weights, tokenizer and data consistent.
#pragma once

#include <ingot/checkpoint.h>
#include <ingot/data.h>
#include <ingot/tokenizer.h>

#include <optional>
#include <string>
#include <string_view>

namespace ingot {

inline constexpr int64_t kByteValues = 256;
inline constexpr const char* kTokenizerFaultKey = "no_tokenizer";

/// Without one, each byte is a token.
using MaybeTokenizer = std::optional<Tokenizer>;

MaybeTokenizer loadTokenizer(const std::string& path);

/// The `chosen` one, or else the one that is stored with `owner`, such as "the checkpoint". A bare
/// tokenizer.json takes its special tokens and files from the other. Throws an InputError if their
/// ids mean other text.
MaybeTokenizer reconcile(MaybeTokenizer chosen, MaybeTokenizer stored, std::string_view owner);
/// Throws an InputError if the weights that `origin` describes came without a tokenizer, and have
/// learnt bytes or another's ids.
void checkFitsWeights(const MaybeTokenizer& tokenizer, const Metadata& origin, int64_t vocabulary);

/// What a run without a tokenizer remembers of a language model's data: nothing of bytes, and of
/// ids that they are none, and whose they are if the files say.
Metadata describeIds(const Data& data);
/// Throws an InputError if both name a tokenizer, and not the same.
void checkSameIds(const Metadata& one, const Metadata& other, const char* refusal);
/// The same for some weights and their data.
void checkLearntIds(const Metadata& origin, const Data& data);

/// The metadata of the checkpoint's program, with the tokenizer that its run used.
Metadata originOf(const CheckpointInfo& checkpoint);

/// Why a model that needs a tokenizer has none, or nothing.
std::string tokenizerFaultIn(const Metadata& metadata);
/// Throws an InputError if there is such a `fault` and the files are not token files, since their
/// bytes would be taken for the model's ids.
void checkReadable(const Files& files, std::string_view fault);

} // namespace ingot
