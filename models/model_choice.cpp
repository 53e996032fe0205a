#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "training/chat/template_files.h"

#include <ingot/models/zoo.h>
#include <ingot/state_dict.h>

#include <algorithm>
#include <set>

namespace ingot::models {

namespace {

constexpr const char* kDefaultPreset = "gpt-tiny";

bool isPreset(std::string_view name) { return std::ranges::count(ZooModel::presets(), name) > 0; }

/// Weights fit many models that they were not trained for, such as one with other heads. So only
/// the settings that `--set` names may differ.
void checkAgrees(const ZooModel& model, const ZooModel& trained,
                 const std::set<std::string>& free) {
  const Metadata settings = model.settings();
  for (const auto& [key, value] : trained.settings()) {
    if (!free.contains(key) && !leavesWeightsAlone(key) && settings.at(key) != value)
      refuse("the checkpoint has {}={}, but {} has {}; leave out --model to "
             "take the checkpoint's",
             key, value, model.name, settings.at(key));
  }
}

/// Flags may repeat what the weights' adapters are, and cannot make them others.
void checkSameAdapters(const ModelChoice& choice, const ZooModel& model) {
  const LoraOptions& own = model.lora.value();
  if (choice.loraRank && *choice.loraRank != own.rank)
    refuse("the weights have adapters of rank {}; leave out --lora to go on "
           "with them, or merge them first with `ingot export`",
           own.rank);
  if (choice.loraTargets.empty() || choice.loraTargets == own.targets)
    return;
  const LoraOptions named = model.pretrained().lora({.targets = choice.loraTargets});
  if (own.adapters.empty() ||
      !std::ranges::equal(named.adapters, own.adapters, {}, &Adapter::path, &Adapter::path))
    refuse("the weights have other adapters than --lora-targets names; leave it out to go on with "
           "them, or merge them first with `ingot export`");
}

bool isFolder(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::is_directory(path, unreadable);
}

} // namespace

bool ModelChoice::namesArchive() const {
  // The archive's reader says what any other file is, and how to export it.
  std::error_code unreadable;
  return !isPreset(name) && (std::filesystem::is_regular_file(name, unreadable)
                                 ? !name.ends_with(".json") && !name.ends_with(".safetensors")
                                 : isArchive(name));
}

bool ModelChoice::namesFolder() const {
  if (name.empty() || isPreset(name))
    return false;
  if (!isFolder(name) && name.find('/') == std::string::npos)
    return false;
  if (!isFolder(name))
    refuse("--model '{}' is not a folder; Ingot downloads nothing, so fetch "
           "the model first, with `hf download NAME --local-dir DIR`",
           name);
  if (!isPretrainedFolder(name))
    refuse("--model '{}' is not a Hugging Face model, with a config.json; a "
           "checkpoint or a run goes after --weights",
           name);
  return true;
}

std::string ModelChoice::weights(const std::string& given) const {
  if (fromScratch && !given.empty())
    refuse("--from-scratch and --weights contradict each other; give one of them");
  if (fromScratch || !given.empty())
    return given;
  if (isPreset(name) && isPretrainedFolder(name))
    note("--model {0} is the preset, with random weights; for the folder, write ./{0}", name);
  return namesArchive() || namesFolder() ? name : "";
}

std::string ModelChoice::baseOf(const std::string& given) const {
  if (name.empty() || !isAdapterFolder(given))
    return "";
  if (!namesFolder())
    refuse("'{}' is a PEFT adapter, so --model must be the folder of its model; for a folder named "
           "like a preset, write ./{}",
           given, name);
  return name;
}

ZooModel ModelChoice::named() const {
  if (!namesFolder())
    return ZooModel(name.empty() ? kDefaultPreset : name);
  const Metadata metadata = metadataOfFolder(name, /*hasWeights=*/false);
  ZooModel model = ZooModel::storedIn(metadata).value();
  model.tokenizer = Tokenizer::storedIn(metadata);
  return model;
}

void ModelChoice::chooseTokenizer(ZooModel& model, const std::optional<ZooModel>& trained,
                                  const Metadata& origin) const {
  if (!tokenizer.empty()) {
    model.needText("--tokenizer");
    const Tokenizer chosen = Tokenizer::load(tokenizer);
    // The folder's other files, such as its generation settings, are about its own tokenizer.
    if (model.tokenizer && model.tokenizer->fingerprint(0) != chosen.fingerprint(0)) {
      std::erase_if(model.files, [](const auto& file) { return file.first != "config.json"; });
      model.tokenizer.reset();
    }
    model.tokenizer = reconcile(chosen, model.tokenizer, "the model");
  }
  if (!model.isLanguageModel())
    return;
  const MaybeTokenizer stored = Tokenizer::storedIn(origin);
  const char* owner = trained && isFolder(trained->name) ? "the model" : "the checkpoint";
  model.tokenizer =
      tokenizer.empty()
          ? reconcile(stored, model.tokenizer, owner)
          : chat::keepingTemplateOf(origin, reconcile(model.tokenizer, stored, owner));
  if (trained && model.tokenizerFault.empty())
    model.tokenizerFault = trained->tokenizerFault;
  if (!model.tokenizer)
    return;
  model.tokenizerFault.clear();
  // A new model's vocabulary grows to fit the tokenizer; that of trained weights cannot.
  if (trained && !tokenizer.empty())
    checkFitsWeights(model.tokenizer, origin, trained->vocabulary());
  if (trained ? isPreset(name) : fromScratch || !namesFolder()) {
    const int64_t room = trained ? trained->vocabulary() : INT32_MAX;
    const int64_t needed = std::min(model.tokenizer->vocabulary(), room);
    model.set("vocab", std::to_string(std::max(model.vocabulary(), needed)));
  }
}

void ModelChoice::chooseLora(ZooModel& model, const std::optional<ZooModel>& trained,
                             const Metadata& origin) const {
  model.lora = trained ? trained->lora : std::nullopt;
  if (!model.lora && !loraRank) {
    if (loraAlpha || loraDropout || !loraTargets.empty())
      refuse("--lora-{} needs --lora RANK",
             loraAlpha ? "alpha" : (loraDropout ? "dropout" : "targets"));
    return;
  }
  if (model.lora) {
    checkSameAdapters(*this, model);
    model.loraBase = trained->loraBase;
  } else {
    model.lora = model.pretrained().lora({*loraRank, loraAlpha, loraTargets});
    if (trained ? origin.contains(kFolderKey) : !fromScratch && namesFolder())
      model.loraBase = trained ? origin.at(kFolderKey) : name;
  }
  if (loraAlpha) {
    for (Adapter& adapter : model.lora->adapters)
      adapter.alpha *= *loraAlpha / model.lora->alpha.value();
    model.lora->alpha = loraAlpha;
  }
  model.lora->dropout = loraDropout.value_or(model.lora->dropout);
}

ZooModel ModelChoice::model(const Metadata& origin) const {
  if (namesArchive() || (name.empty() && origin.contains(kStateDictKey)))
    refuse("a PyTorch module from a .pt2 archive reads no text, and is only for train, eval, plan, "
           "compile, doctor and export");
  if (origin.contains(kStateDictKey))
    refuse("the checkpoint is of a PyTorch module, not {}; leave out --model", name);
  if (!evalModel.empty())
    refuse("--eval-model needs --model FILE.pt2");
  const std::optional<ZooModel> trained = ZooModel::storedIn(origin);
  ZooModel model = name.empty() && trained ? *trained : named();
  if (trained && model.family() != trained->family())
    refuse("the checkpoint is of {}, not {}; leave out --model", trained->name, model.name);
  const bool hasSeq = model.settings().contains("seq");
  if (seq && !hasSeq)
    refuse("--seq does not apply to {}, which reads no sequences; its sizes go after --set",
           model.name);
  if (documents)
    model.needText("--documents");
  chooseTokenizer(model, trained, origin);
  model.packsDocuments = documents;
  // The weights may hold a vector for each position, so a shorter `--seq` keeps their length.
  if (trained && hasSeq)
    model.set("seq", trained->settings().at("seq"));
  std::set<std::string> overridden;
  for (const std::string_view setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string_view::npos)
      refuse("--set '{}' must be KEY=VALUE, such as layers=6", setting);
    model.set(setting.substr(0, equals), setting.substr(equals + 1));
    overridden.emplace(setting.substr(0, equals));
  }
  if (trained) {
    checkAgrees(model, *trained, overridden);
    model.window = trained->window;
  }
  if (seq) {
    model.window.reset();
    if (model.isLanguageModel() && (trained || namesFolder()) && *seq < model.shape().seq)
      model.window = seq;
    else
      model.set("seq", std::to_string(*seq));
  }
  if (batch)
    model.set("batch", std::to_string(*batch));
  chooseLora(model, trained, origin);
  return model;
}

} // namespace ingot::models
