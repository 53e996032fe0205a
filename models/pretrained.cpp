// The functions of <ingot/pretrained.h> and others that look a family up. They need no compiler.

#include "models/family/huggingface.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/chat/template_files.h"
#include "training/huggingface/write_folder.h"
#include "training/text/tokenizer_files.h"
#include "training/trainer/trainer_impl.h"

#include <fmt/format.h>
#include <ingot/model_metadata.h>
#include <ingot/token_ids.h>

#include <algorithm>

namespace ingot {

using namespace models;
namespace fs = std::filesystem;

#define FAMILY(name)
#define HUGGING_FACE_FAMILY(name)                                                                  \
  namespace models {                                                                               \
  Format name##Format();                                                                           \
  }
#include "models/families.def"

namespace {

constexpr const char* kOwnCode = "auto_map";

const std::vector<Format>& formats() {
  static const std::vector<Format> kAll = {
#define FAMILY(name)
#define HUGGING_FACE_FAMILY(name) name##Format(),
#include "models/families.def"
  };
  return kAll;
}

const Format& formatOf(const Pretrained& model) {
  const auto found = std::ranges::find(formats(), model.family, &Format::family);
  if (found == formats().end())
    refuse("Ingot has no Hugging Face format for the family '{}'", model.family);
  return *found;
}

Pretrained modelOf(const Json& config) {
  if (!has(config, "model_type"))
    refuse("it lacks \"model_type\"");
  std::vector<std::string_view> known;
  for (const Format& format : formats()) {
    std::ranges::transform(format.types, std::back_inserter(known), &ModelType::name);
    const auto type =
        std::ranges::find(format.types, textOf(config, "model_type", ""), &ModelType::name);
    if (type == format.types.end())
      continue;
    // Code of the model's own, and weights that are more than their values.
    for (const char* name : {kOwnCode, "quantization_config", "pruned_heads"}) {
      if (has(config, name) && !config.at(name).empty() && !(type->bringsCode && name == kOwnCode))
        refuseField(config, name, "models without it");
    }
    require(config, "is_causal", true);
    return {std::string(format.family), format.read(format.withDefaults(config))};
  }
  refuseField(config, "model_type", fmt::to_string(fmt::join(known, ", ")));
}

/// The source's config.json, if there is one, with the model's settings.
Json configOf(const Pretrained& model) {
  const Format& format = formatOf(model);
  Json config = format.withDefaults(objectIn(model.files, kConfigName));
  config.emplace("model_type", format.types.front().name);
  // An export has no files of code.
  config.erase(kOwnCode);
  format.write(model, config);
  const ModelType& type =
      *std::ranges::find(format.types, textOf(config, "model_type", ""), &ModelType::name);
  config["architectures"] = {type.architecture};
  // A field that was left out must not get its default.
  for (const auto& field : type.defaults.items())
    config.emplace(field.key(), nullptr);
  return config;
}

FolderWeights openWeights(const fs::path& folder) {
  const Pretrained model = readPretrained(folder);
  return {folder, formatOf(model).weightsOf(model)};
}

PeftFolder openAdapter(const fs::path& folder, const Pretrained& model) {
  return {folder, formatOf(model).weightsOf(model)};
}

/// The weights of a model's folder, or those of a PEFT adapter and of its model.
struct Folders {
  Folders(const fs::path& path, const fs::path& given)
      : base(isAdapterFolder(path) ? baseOfAdapter(path, given) : path),
        weights(openWeights(base)) {
    if (isAdapterFolder(path))
      adapter = openAdapter(path, readPretrained(base));
  }

  fs::path base;
  FolderWeights weights;
  std::optional<PeftFolder> adapter;
};

bool transformersHas(const Pretrained& model) {
  try {
    return !configOf(model).empty();
  } catch (const InputError&) {
    return false;
  }
}

} // namespace

LoraOptions Pretrained::lora(LoraOptions options) const {
  if (options.targets.empty())
    options.targets.emplace_back(kAllLinear);
  if (!transformersHas(*this))
    return options;
  return chooseAdapters(linearModulesOf(formatOf(*this).weightsOf(*this)), std::move(options));
}

LoraOptions readAdapter(const fs::path& folder, const Pretrained& model) {
  return openAdapter(folder, model).lora();
}

int64_t Pretrained::context() const {
  int64_t seq = 0;
  assign({{"seq", Size{&seq}, "tokens in a sequence"}}, "seq",
         settings.contains("seq") ? settings.at("seq") : "");
  const Json config = objectIn(files, kConfigName);
  if (config.empty() || !formatOf(*this).longestSeq)
    return seq;
  return std::max(seq, formatOf(*this).longestSeq(formatOf(*this).withDefaults(config)));
}

Pretrained readPretrained(const fs::path& folder) {
  if (isAdapterFolder(folder))
    refuse("'{}' holds a PEFT adapter; give it to --weights, and its model's folder to --model",
           folder.c_str());
  const fs::path file = folder / kConfigName;
  const std::string text = readText(file);
  Pretrained model;
  try {
    model = modelOf(parseObject(text));
  } catch (const InputError& error) {
    refuse("cannot use '{}': {}", file.c_str(), error.what());
  }
  // With these files, an exported model reads, chats and stops as the original does.
  model.files = readTokenizerFiles(folder);
  model.files[kConfigName] = text;
  if (isThere(folder / kGenerationConfigName))
    model.files[kGenerationConfigName] = readText(folder / kGenerationConfigName);
  return model;
}

void checkPretrainedWeights(const fs::path& folder) { openWeights(folder); }

void Trainer::loadWeights(const fs::path& path, const WeightsOptions& options) {
  const World& world = impl_->executor.world();
  impl_->needOwnWeights("load");
  ++impl_->revision;
  std::optional<Folders> folder;
  world.together([&] {
    if (isPretrainedFolder(path))
      folder.emplace(path, options.base);
  });
  if (!world.any(folder.has_value()))
    return impl_->loadWeights(path, options);
  if (options.averaged)
    checkpoint::refuseWithoutAverages(path);
  // A rank that sees no such folder says what it lacks.
  world.together([&] {
    if (!folder)
      folder.emplace(path, options.base);
    if (folder->adapter)
      folder->adapter->checkFits(program());
  });
  folder->weights.load(*impl_, options);
  world.together([&] {
    if (folder->adapter)
      folder->adapter->load(impl_->root(), impl_->executor);
  });
}

void exportPretrained(const Pretrained& model, const fs::path& weights, const fs::path& folder,
                      const ExportOptions& options) {
  if (options.dtype != f32 && options.dtype != bf16 && options.dtype != f16)
    refuse("weights are exported in f32, bf16 or f16, and not {}", toString(options.dtype));
  if (options.averaged && isPretrainedFolder(weights))
    checkpoint::refuseWithoutAverages(weights);
  ExportOptions settled = options;
  StoredParameters stored = [&]() -> StoredParameters {
    if (!isPretrainedFolder(weights))
      return {weights, options.averaged};
    Folders folders(weights, options.base);
    settled.base = folders.base;
    if (folders.adapter && !settled.lora)
      settled.lora = folders.adapter->lora();
    return {std::move(folders.weights), std::move(folders.adapter)};
  }();
  try {
    const Metadata files = textFilesOf(model, configOf(model), options);
    const auto write = options.adapter ? writeAdapter : writeFolder;
    write(folder, files, formatOf(model).weightsOf(model), stored, settled);
  } catch (const DamageError&) {
    throw;
  } catch (const InputError& error) {
    refuse("cannot export '{}' to '{}': {}", weights.c_str(), folder.c_str(), error.what());
  }
}

Metadata metadataOfFolder(const std::string& folder, bool hasWeights) {
  Pretrained model = readPretrained(folder);
  if (hasWeights)
    checkPretrainedWeights(folder);
  Metadata metadata = {{kFolderKey, folder}};
  try {
    if (hasWeights || model.hasTokenizer()) {
      const Tokenizer tokenizer = Tokenizer::load(folder);
      tokenizer.storeIn(metadata);
      for (const auto& [name, text] : tokenizer.files())
        model.files.erase(name);
    }
  } catch (const InputError& error) {
    // Token files need no tokenizer, and an export copies the tokenizer's files unread.
    metadata[kTokenizerFaultKey] = error.what();
  }
  metadata.merge(metadataOf(model, folder));
  return metadata;
}

Metadata metadataOfAdapter(const std::string& folder, const std::string& base) {
  Metadata metadata = metadataOfFolder(base, /*hasWeights=*/true);
  storeLora(readAdapter(folder, modelIn(metadata).value()), metadata);
  metadata[kLoraBaseKey] = base;
  if (std::error_code unknown; metadata.contains(kTokenizerFaultKey) &&
                               fs::exists(fs::path(folder) / "tokenizer.json", unknown)) {
    try {
      Tokenizer::load(folder).storeIn(metadata);
      metadata.erase(kTokenizerFaultKey);
    } catch (const InputError& error) {
      metadata[kTokenizerFaultKey] = error.what();
    }
  }
  chat::adoptTemplateOf(folder, metadata);
  return metadata;
}

} // namespace ingot
