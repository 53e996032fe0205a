#include "training/text/tokenizer_files.h"

#include "runtime/base/file.h"
#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "runtime/base/unicode.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

namespace ingot {

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

struct KnownFile {
  std::string_view name;
  bool holdsVocabulary = false;
  /// The file is only copied into exports, so its bytes stay as they are.
  bool isOpaque = true;
};

constexpr const char* kAddedTokensName = "added_tokens.json";
constexpr auto kKnownFiles = std::to_array<KnownFile>({
    {.name = kTokenizerName, .holdsVocabulary = true, .isOpaque = false},
    {.name = kTokenizerConfigName, .isOpaque = false},
    {.name = kTokenMapName, .isOpaque = false},
    {.name = kAddedTokensName, .isOpaque = false},
    {.name = kTemplateName, .isOpaque = false},
    {.name = kTemplateJsonName, .isOpaque = false},
    {.name = "vocab.json", .holdsVocabulary = true},
    {.name = "merges.txt"},
    {.name = "tokenizer.model", .holdsVocabulary = true},
});
constexpr std::string_view kHexSuffix = ".hex";
/// The largest such files have a few mebibytes, and every checkpoint carries them.
constexpr uint64_t kMaxOpaqueBytes = 32_MiB;

const KnownFile* knownFile(std::string_view name) {
  if (name.ends_with(kHexSuffix))
    name.remove_suffix(kHexSuffix.size());
  const auto* found = std::ranges::find(kKnownFiles, name, &KnownFile::name);
  return found == kKnownFiles.end() ? nullptr : found;
}

void addOpaque(const fs::path& path, Metadata& files) {
  const File file = File::openToRead(path);
  if (file.size() > kMaxOpaqueBytes)
    refuse("'{}' has {}, and the limit for such a file is {}", path.c_str(),
           formatBytes(file.size()), formatBytes(kMaxOpaqueBytes));
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  std::string name = path.filename();
  if (validLength(bytes) < bytes.size()) {
    name += kHexSuffix;
    const std::span values(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    bytes = fmt::format("{:02x}", fmt::join(values, ""));
  }
  files[name] = std::move(bytes);
}

/// A token is written as its text, or as an object with that "content".
Json asObject(const Json& token, std::string_view what) {
  const Json object = token.is_object() ? token : Json{{"content", token}, {"special", true}};
  if (!member(object, "content").is_string())
    refuse("{} must be a token's text, or an object with that \"content\"", what);
  return object;
}

/// tokenizer_config.json, with what only the older special_tokens_map.json says.
Json settingsOf(const Metadata& files) {
  Json settings = objectIn(files, kTokenizerConfigName);
  const Json older = objectIn(files, kTokenMapName);
  for (const auto& [key, value] : older.items()) {
    if (settings[key].is_null())
      settings[key] = value;
  }
  return settings;
}

/// The added tokens that have ids, by rising id.
Json numberedTokens(const Metadata& files, const Json& settings) {
  Json tokens = Json::array();
  if (const Json& table = member(settings, "added_tokens_decoder"); table.is_object()) {
    for (const auto& [key, token] : table.items()) {
      uint64_t id = 0;
      const auto [stop, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      if (error != std::errc() || stop != key.data() + key.size())
        refuse("added_tokens_decoder has the key '{}', which is not an id", key);
      tokens.emplace_back(asObject(token, "an entry of added_tokens_decoder"))["id"] = id;
    }
  } else {
    const Json listed = objectIn(files, kAddedTokensName);
    for (const auto& [content, id] : listed.items())
      tokens.push_back({{"content", content}, {"id", id}});
  }
  std::ranges::sort(tokens.get_ref<Json::array_t&>(),
                    [](const Json& a, const Json& b) { return a.at("id") < b.at("id"); });
  return tokens;
}

} // namespace

Metadata readTokenizerFiles(const fs::path& folder) {
  Metadata files;
  std::error_code missing;
  for (const KnownFile& known : kKnownFiles) {
    const fs::path path = folder / known.name;
    if (!fs::exists(path, missing))
      continue;
    if (known.isOpaque)
      addOpaque(path, files);
    else
      files.emplace(known.name, readText(path));
  }
  for (const fs::path& path : fs::directory_iterator(folder / kTemplatesFolder, missing)) {
    if (const fs::path name = kTemplatesFolder / path.filename(); isTokenizerFile(name.native()))
      files.emplace(name, readText(path));
  }
  return files;
}

Metadata asOnDisk(const Metadata& files) {
  Metadata result;
  for (const auto& [name, text] : files) {
    if (!name.ends_with(kHexSuffix) || !knownFile(name)) {
      result.emplace(name, text);
      continue;
    }
    std::string& bytes = result[name.substr(0, name.size() - kHexSuffix.size())];
    for (size_t at = 0; at + 1 < text.size(); at += 2) {
      uint8_t byte = 0;
      std::from_chars(&text[at], &text[at + 2], byte, 16);
      bytes += static_cast<char>(byte);
    }
  }
  return result;
}

bool isTokenizerFile(std::string_view name) {
  const fs::path path(name);
  return knownFile(name) ||
         (path.parent_path() == kTemplatesFolder && path.extension() == ".jinja" &&
          !path.stem().native().starts_with('.'));
}

bool holdVocabulary(const Metadata& files) {
  return std::ranges::any_of(files, [](const auto& file) {
    const KnownFile* known = knownFile(file.first);
    return known && known->holdsVocabulary;
  });
}

Json objectIn(const Metadata& files, std::string_view name) {
  const auto file = files.find(name);
  if (file == files.end())
    return Json::object();
  try {
    Json object = parseJson(file->second);
    if (!object.is_object())
      refuse("there is a JSON {}, and not an object", object.type_name());
    return object;
  } catch (const InputError& error) {
    refuse("in {}, {}", name, error.what());
  }
}

std::optional<std::string> namedToken(const Metadata& files, const char* role) {
  const Json settings = settingsOf(files);
  if (member(settings, role).is_null())
    return std::nullopt;
  return asObject(settings.at(role), role).at("content").get<std::string>();
}

Metadata namedTokens(const Metadata& files) {
  Json settings = settingsOf(files);
  if (const Json extra = member(settings, "extra_special_tokens"); extra.is_object())
    settings.update(extra);
  Metadata tokens;
  for (const auto& [role, token] : settings.items()) {
    if (role.ends_with("_token") && (token.is_string() || token.is_object()))
      tokens[role] = asObject(token, role).at("content");
  }
  return tokens;
}

Json configuredTokens(const Metadata& files) {
  const Json settings = settingsOf(files);
  Json tokens = numberedTokens(files, settings);
  // An eos_token that is listed nowhere is a mistake: every document would end in an unknown token.
  for (const char* role :
       {"bos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
    if (const Json& token = member(settings, role); !token.is_null())
      tokens.push_back(asObject(token, role));
  }
  for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& token : member(settings, list))
      tokens.push_back(asObject(token, fmt::format("an entry of {}", list)));
  }
  return tokens;
}

std::vector<int32_t> endIdsIn(const Metadata& files, std::string_view name) {
  const Json config = objectIn(files, name);
  std::vector<int32_t> ids;
  // A lone value iterates as a list of one, and null as an empty one.
  for (const Json& id : member(config, "eos_token_id")) {
    const double number = id.is_number() ? id.get<double>() : NAN;
    if (number != std::floor(number) || number > INT32_MAX)
      refuse("in {}, \"eos_token_id\" must be an id or a list of ids", name);
    // Some models write -1 for none.
    if (number >= 0)
      ids.push_back(static_cast<int32_t>(number));
  }
  return ids;
}

} // namespace ingot
