#include "training/chat/template_files.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/text/tokenizer_files.h"

#include <ingot/model_metadata.h>

namespace ingot::chat {

namespace {

constexpr const char* kKey = "chat_template";

/// The key holds one template, or a list of objects with a "name" and a "template".
Metadata templatesUnderKey(const Metadata& files, const char* file) {
  const nlohmann::json value = member(objectIn(files, file), kKey);
  if (value.is_string())
    return {{kDefaultTemplate, value}};
  Metadata templates;
  for (const auto& [key, entry] : value.items()) {
    const nlohmann::json name = value.is_object() ? nlohmann::json(key) : member(entry, "name");
    const nlohmann::json& source = value.is_object() ? entry : member(entry, "template");
    if (!name.is_string() || !source.is_string())
      refuse(R"(in {}, "{}" must be a string, or a list of objects with "name" and "template")",
             file, kKey);
    templates[name] = source;
  }
  return templates;
}

} // namespace

Metadata templatesIn(const Metadata& files) {
  Metadata templates;
  for (const auto& [name, text] : files) {
    if (name == kTemplateName)
      templates[kDefaultTemplate] = text;
    else if (name.starts_with(kTemplatesFolder))
      templates.emplace(std::filesystem::path(name).stem(), text);
  }
  if (templates.empty())
    templates = templatesUnderKey(files, kTokenizerConfigName);
  return templates.empty() ? templatesUnderKey(files, kTemplateJsonName) : templates;
}

Metadata withOnlyTemplate(Metadata files, const std::string& source) {
  std::erase_if(files, [](const auto& file) {
    return file.first == kTemplateJsonName || file.first.starts_with(kTemplatesFolder);
  });
  if (nlohmann::json settings = objectIn(files, kTokenizerConfigName); settings.erase(kKey) > 0)
    files[kTokenizerConfigName] = settings.dump(2) + "\n";
  files[kTemplateName] = source;
  return files;
}

void adoptTemplateOf(const std::filesystem::path& folder, Metadata& metadata) {
  const std::filesystem::path file = folder / kTemplateName;
  if (std::error_code missing; !std::filesystem::exists(file, missing))
    return;
  const std::string source = readText(file);
  const std::optional<Tokenizer> tokenizer = Tokenizer::storedIn(metadata);
  if (!tokenizer || templatesIn(tokenizer->files())[kDefaultTemplate] == source)
    return;
  try {
    tokenizer->withChatTemplate(source).storeIn(metadata);
  } catch (const InputError& error) {
    refuse("'{}': {}", file.c_str(), error.what());
  }
}

std::optional<Tokenizer> keepingTemplateOf(const Metadata& trained,
                                           std::optional<Tokenizer> chosen) {
  if (!chosen || (trained.contains(kFolderKey) && !trained.contains(kLoraRankKey)))
    return chosen;
  const std::optional<Tokenizer> own = Tokenizer::storedIn(trained);
  const Metadata templates = own ? templatesIn(own->files()) : Metadata();
  return templates.empty() || templates == templatesIn(chosen->files()) ? chosen : own;
}

} // namespace ingot::chat
