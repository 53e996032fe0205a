// How the metadata of programs and checkpoints describes their model.
#pragma once

#include <ingot/pretrained.h>

#include <optional>
#include <string>
#include <string_view>

namespace ingot {

inline constexpr const char* kModelNameKey = "model";
inline constexpr const char* kWindowKey = "window";
inline constexpr const char* kLoraRankKey = "lora";
inline constexpr const char* kLoraAlphaKey = "lora.alpha";
/// In a program for a folder's model, which should not start from random weights: the folder.
inline constexpr const char* kNeedsWeightsKey = "needs_weights";

Metadata metadataOf(const Pretrained& model, const std::string& name);
/// The inverse of `metadataOf`. Nothing for a model that is not of the zoo.
std::optional<Pretrained> modelIn(const Metadata& metadata);
/// What a checkpoint of the folder's model would say, tokenizer included. With `hasWeights`, the
/// folder's tensors are checked too.
Metadata metadataOfFolder(const std::string& folder, bool hasWeights);

/// Whether weights serve as well under another value of this setting.
bool leavesWeightsAlone(std::string_view setting);
/// Throws an InputError if the program would ignore a field of the folder's config.json.
void checkFolderFits(const Metadata& folder, const Metadata& program);

} // namespace ingot
