// transformers' classes for SentencePiece models take only the vocabulary from tokenizer.json, and
// bring their own normalizer and pre-tokenizer. Llama 2's file, for one, puts a space after each
// special token, and its class does not.
#pragma once

#include "training/text/spec.h"

#include <nlohmann/json.hpp>

namespace ingot {

/// The stages that transformers puts in place of those of `spec`, as members of a tokenizer.json.
/// Null if it encodes as `spec` does. `modelType` is that of config.json, or empty.
nlohmann::json stagesOfClass(const TokenizerSpec& spec, const Metadata& files,
                             std::string_view modelType);

/// The files, with those stages in tokenizer.json, as transformers would save it.
Metadata withStages(Metadata files, const nlohmann::json& stages);

} // namespace ingot
