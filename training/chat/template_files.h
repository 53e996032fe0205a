// Where a tokenizer's files keep chat templates.
#pragma once

#include <ingot/tokenizer.h>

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

/// `chosen` has the same ids as the tokenizer in `trained`, the metadata of a program or of
/// weights. Returns that one if it has another chat template, which the weights have learnt. The
/// template that a published model comes with gives way.
std::optional<Tokenizer> keepingTemplateOf(const Metadata& trained,
                                           std::optional<Tokenizer> chosen);

} // namespace ingot::chat
