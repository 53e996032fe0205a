// The files of a model's folder that describe its tokenizer, and what they say of special tokens.
#pragma once

#include <ingot/program.h>
#include <nlohmann/json.hpp>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

inline constexpr const char* kTokenizerName = "tokenizer.json";
inline constexpr const char* kTokenizerConfigName = "tokenizer_config.json";
inline constexpr const char* kTokenMapName = "special_tokens_map.json";
inline constexpr const char* kGenerationConfigName = "generation_config.json";
inline constexpr const char* kTemplateName = "chat_template.jinja";
/// A processor's file, with the key "chat_template".
inline constexpr const char* kTemplateJsonName = "chat_template.json";
/// Holds NAME.jinja for each named template.
inline constexpr const char* kTemplatesFolder = "additional_chat_templates";

/// The tokenizer files that the folder has, by name. Metadata is text, so a binary file is held in
/// hexadecimal, with ".hex" after its name.
Metadata readTokenizerFiles(const std::filesystem::path& folder);
/// The same files under their own names, with their own bytes.
Metadata asOnDisk(const Metadata& files);

bool isTokenizerFile(std::string_view name);
/// Whether one of the files lists tokens, in whatever format.
bool holdVocabulary(const Metadata& files);

/// The object in the file of that name; an empty one if there is no such file.
nlohmann::json objectIn(const Metadata& files, std::string_view name);

/// The text of the token that the files name for a `role`, such as "eos_token".
std::optional<std::string> namedToken(const Metadata& files, const char* role);
/// All such texts by their roles, which a chat template sees as variables.
Metadata namedTokens(const Metadata& files);
/// The tokens that transformers adds to those of tokenizer.json, in transformers' order. They are
/// written as in that file's "added_tokens", some without an id.
nlohmann::json configuredTokens(const Metadata& files);
/// The "eos_token_id" of a config.json or a generation_config.json.
std::vector<int32_t> endIdsIn(const Metadata& files, std::string_view name);

} // namespace ingot
