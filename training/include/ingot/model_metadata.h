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
/// The folder whose weights lie under the adapters. Absent if they are not a folder's.
inline constexpr const char* kLoraBaseKey = "lora.base";
/// Only in what `metadataOfFolder` gives: the folder.
inline constexpr const char* kFolderKey = "folder";
/// In a program for a folder's model, which should not start from random weights: the folder.
inline constexpr const char* kNeedsWeightsKey = "needs_weights";
/// In a program that would evaluate or predict as it trains, and so refuses to: the reason.
inline constexpr const char* kNoEvaluationKey = "no_evaluation";

Metadata metadataOf(const Pretrained& model, const std::string& name);
/// The inverse of `metadataOf`. Nothing for a model that is not of the zoo.
std::optional<Pretrained> modelIn(const Metadata& metadata);
/// What a checkpoint of the folder's model would say, tokenizer included. With `hasWeights`, the
/// folder's tensors are checked too.
Metadata metadataOfFolder(const std::string& folder, bool hasWeights);
/// The same for a PEFT adapter over the model in the folder `base`.
Metadata metadataOfAdapter(const std::string& folder, const std::string& base);

void storeLora(const LoraOptions& lora, Metadata& metadata);
/// The inverse. Nothing for a model without adapters.
std::optional<LoraOptions> loraIn(const Metadata& metadata);

/// Whether weights serve as well under another value of this setting.
bool leavesWeightsAlone(std::string_view setting);
/// Throws an InputError if the program would ignore a field of the folder's config.json.
void checkFolderFits(const Metadata& folder, const Metadata& program);

} // namespace ingot
