// A model of the zoo, with all else that the tools know of it.
#pragma once

#include <ingot/lora.h>
#include <ingot/models/zoo.h>
#include <ingot/open_data.h>
#include <ingot/pretrained.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::cli {

/// Known without building the whole graph. In floating point, since a mistyped size can overflow
/// any integer.
struct ModelSize {
  double parameters = 0;
  /// What backward needs at the least, however much is recomputed.
  double activationBytes = 0;
};

class Model : public models::ZooModel {
public:
  Model(ZooModel model, std::string name) : ZooModel(std::move(model)), name(std::move(name)) {}

  /// Throws an InputError that names `what`, a command or a flag, unless it is a language model.
  void needText(std::string_view what) const;
  /// Of a language model.
  TokenShape shape() const;
  int64_t vocabulary() const { return setting("vocab"); }

  /// One that is a whole number.
  int64_t setting(const std::string& key) const { return std::stoll(settings().at(key)); }
  ModelSize size() const;
  ModelInputs inputs() const;
  Pretrained pretrained() const { return {std::string(family()), settings(), files}; }
  /// With its window, documents and adapters.
  models::Task declareIn(Graph& graph) const;

  /// That of the preset or the folder which it started from.
  std::string name;
  /// The length of the sequences that it is fed, where that is below its setting "seq".
  std::optional<int64_t> window;
  /// Without one, each byte is a token.
  std::optional<Tokenizer> tokenizer;
  /// It also has the input "documents".
  bool packsDocuments = false;
  /// Why it has no tokenizer, if its ids are not bytes either.
  std::string tokenizerFault;
  /// `Pretrained::files`
  Metadata files;
  /// With an alpha.
  std::optional<LoraOptions> lora;
};

/// "gpt-tiny, gpt-baby, ..."
std::string presetNames();
bool isPreset(std::string_view name);
/// Throws an InputError for an unknown name.
std::unique_ptr<Model> presetModel(std::string_view name);

/// What a program and its checkpoints remember of their model.
Metadata metadataOf(const Model& model);
/// Null for the metadata of a model that is not from the zoo.
std::unique_ptr<Model> storedModel(const Metadata& metadata);

} // namespace ingot::cli
