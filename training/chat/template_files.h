// Where a tokenizer's files keep chat templates.
#pragma once

#include <ingot/program.h>

#include <filesystem>

namespace ingot::chat {

inline constexpr const char* kDefaultTemplate = "default";

/// The source of each template, by its name. As in transformers, files of their own win over
/// tokenizer_config.json.
Metadata templatesIn(const Metadata& files);

/// The files with this template and no other.
Metadata withOnlyTemplate(Metadata files, const std::string& source);

/// Gives the tokenizer that `metadata` stores, if any, the folder's chat_template.jinja, if any. An
/// adapter may have been trained with another template than its model has.
void adoptTemplateOf(const std::filesystem::path& folder, Metadata& metadata);

} // namespace ingot::chat
