// An export copies its source's text files, and adds what transformers would otherwise guess. Then
// transformers gives the ids that the model was trained on, and stops where `generate` does.

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/huggingface/shards.h"
#include "training/huggingface/write_folder.h"
#include "training/text/tokenizer_class.h"
#include "training/text/tokenizer_files.h"
#include "training/text/tokenizer_impl.h"

#include <algorithm>

namespace ingot::huggingface {

namespace {

/// This class takes tokenizer.json as it is, where others impose their own splitting.
constexpr const char* kPlainClass = "PreTrainedTokenizerFast";
constexpr const char* kClassKey = "tokenizer_class";
constexpr int kIndent = 2;

/// A file whose meaning stays the same keeps its bytes.
void put(Metadata& files, const char* name, const Json& object) {
  if (!files.contains(name) || objectIn(files, name) != object)
    files[name] = object.dump(kIndent, ' ', false, Json::error_handler_t::replace) + "\n";
}

void replaceTokenizer(Metadata& files, const Tokenizer& tokenizer) {
  const auto own = files.find(kTokenizerName);
  const bool isOther = own == files.end() ? holdVocabulary(files) : own->second != tokenizer.json();
  if (isOther || tokenizer.files().size() > 1)
    std::erase_if(files, [](const auto& file) { return isTokenizerFile(file.first); });
  for (const auto& [name, text] : tokenizer.files())
    files[name] = text;
}

void completeConfig(Json& config, DType dtype) {
  // Before version 5, transformers knew only "torch_dtype".
  const std::string precision = dtype == f32 ? "32" : "16";
  config["dtype"] = config["torch_dtype"] = (dtype == bf16 ? "bfloat" : "float") + precision;
  config.erase("_name_or_path");
  config.erase("transformers_version");
  // Without these fields, transformers would assume the ids of the family's first model.
  config.emplace("bos_token_id", nullptr);
  config.emplace("eos_token_id", nullptr);
}

void nameEndTokens(Metadata& files, Json& config, const std::vector<int32_t>& stops) {
  const auto lacks = [&](const char* name, size_t count) {
    const std::vector<int32_t> ids = endIdsIn(files, name);
    return std::ranges::any_of(std::span(stops).first(count),
                               [&](int32_t id) { return std::ranges::count(ids, id) == 0; });
  };
  const Json all = stops.size() == 1 ? Json(stops.front()) : Json(stops);
  // Where there is a generation_config.json, transformers takes its stops from that alone.
  const bool hasGeneration = files.contains(kGenerationConfigName);
  if (lacks(kConfigName, hasGeneration ? 1 : stops.size()))
    config["eos_token_id"] = all;
  if (hasGeneration && lacks(kGenerationConfigName, stops.size())) {
    Json generation = objectIn(files, kGenerationConfigName);
    generation["eos_token_id"] = all;
    put(files, kGenerationConfigName, generation);
  }
}

void nameSpecialTokens(const Metadata& files, const Tokenizer& tokenizer, Json& config,
                       Json& settings) {
  const auto textOf = [&](int32_t id) { return tokenizer.decode({&id, 1}); };
  const std::optional<int32_t> end = tokenizer.endOfText();
  if (end && namedToken(files, "eos_token") != textOf(*end))
    settings["eos_token"] = textOf(*end);
  Json& begin = config["bos_token_id"];
  if (tokenizer.prefix().size() == 1)
    begin = tokenizer.prefix().front();
  else if (!begin.is_number_unsigned() || begin >= tokenizer.vocabulary())
    begin = nullptr;
  // Any other id there may be one of another tokenizer's, and would become a special token.
  const bool isSpecial = tokenizer.prefix().size() == 1 || (end && begin == *end);
  if (isSpecial && !namedToken(files, "bos_token"))
    settings["bos_token"] = textOf(begin);
  // transformers overrides a ByteLevel stage with "add_prefix_space", which it defaults to false.
  const TokenizerSpec& spec = Tokenizer::Impl::of(tokenizer).spec();
  const bool addsSpace = spec.addsSpace != SpacePrefix::never;
  if (!spec.bpe.byCharacters && addsSpace != (member(settings, "add_prefix_space") == true))
    settings["add_prefix_space"] = addsSpace;
}

void nameClass(const Metadata& files, const std::optional<Tokenizer>& tokenizer, Json& config,
               Json& settings) {
  const std::string type = config.at("model_type");
  std::string name = textOf(settings, kClassKey, "");
  if (type == "qwen2" && !name.starts_with("Qwen2Tokenizer")) {
    // transformers 5 takes Qwen2's own class in place of one that tokenizer_config.json names.
    settings.erase(kClassKey);
    config[kClassKey] = name = kPlainClass;
  } else if (tokenizer &&
             !stagesOfClass(Tokenizer::Impl::of(*tokenizer).spec(), files, type).is_null()) {
    settings[kClassKey] = name = kPlainClass;
  } else if (name.empty()) {
    const bool isGpt2 = type == "gpt2" && files.contains("vocab.json");
    settings[kClassKey] = name = isGpt2 ? "GPT2Tokenizer" : kPlainClass;
  }
  // transformers 4 would also give token_type_ids, which GPT-2 adds to its input as further tokens.
  if (name == kPlainClass)
    settings.emplace("model_input_names", Json::array({"input_ids", "attention_mask"}));
}

} // namespace

Metadata textFilesOf(const Pretrained& model, Json config, const ExportOptions& options) {
  Metadata files = model.files;
  const std::optional<Tokenizer>& tokenizer = options.tokenizer;
  if (tokenizer)
    replaceTokenizer(files, *tokenizer);
  for (const auto& [name, text] : files) {
    const bool isPlain = std::filesystem::path(name).filename() == name && !name.starts_with('.');
    if (!isTokenizerFile(name) && (!isPlain || name == kWeightsName))
      refuse("'{}' cannot name a file beside {}", name, kConfigName);
  }

  completeConfig(config, options.dtype);
  if (tokenizer && tokenizer->endOfText())
    nameEndTokens(files, config, model.stops(*tokenizer));
  // The settings of a tokenizer that is copied unread stay as they are.
  if (tokenizer || (files.contains(kTokenizerName) && !files.contains(kTokenizerConfigName))) {
    Json settings = objectIn(files, kTokenizerConfigName);
    if (tokenizer)
      nameSpecialTokens(files, *tokenizer, config, settings);
    nameClass(files, tokenizer, config, settings);
    put(files, kTokenizerConfigName, settings);
  }
  put(files, kConfigName, config);
  return asOnDisk(files);
}

} // namespace ingot::huggingface
