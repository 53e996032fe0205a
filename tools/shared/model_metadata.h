// A model of the zoo, or of a Hugging Face folder, in the metadata of programs and checkpoints.
#pragma once

#include <ingot/pretrained.h>

#include <optional>
#include <string>
#include <string_view>

namespace ingot::cli {

inline constexpr const char* kNameKey = "model";
inline constexpr const char* kLoraRankKey = "lora";
/// In a program for a folder's model, which should not start from random weights: the folder.
inline constexpr const char* kNeedsWeightsKey = "needs_weights";

Metadata metadataOf(const Pretrained& model, const std::string& name);
/// Nothing for a model of the user's own.
std::optional<Pretrained> modelIn(const Metadata& metadata);

/// What a checkpoint of the folder's model would say, tokenizer included. With `hasWeights`, they
/// are checked too.
Metadata metadataOfFolder(const std::string& folder, bool hasWeights);

/// Whether weights serve as well under another value of this setting.
bool leavesWeightsAlone(std::string_view setting);

/// Throws an InputError if the program would ignore a field of the folder's config.json.
void checkFolderFits(const Metadata& folder, const Metadata& program);

} // namespace ingot::cli
