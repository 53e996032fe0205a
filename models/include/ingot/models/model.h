// A model of the zoo as the command line knows it: chosen from a preset, a Hugging Face folder or a
// checkpoint, and recorded in the metadata of programs and checkpoints.
#pragma once

#include <ingot/lora.h>
#include <ingot/model_metadata.h>
#include <ingot/models/zoo.h>
#include <ingot/open_data.h>

namespace ingot::models {

/// Known without building the whole graph. In floating point, since a mistyped size can overflow
/// any integer.
struct ModelSize {
  double parameters = 0;
  /// What the backward pass needs at the least, even with full gradient checkpointing.
  double activationBytes = 0;
};

class Model : public ZooModel {
public:
  Model(ZooModel model, std::string name) : ZooModel(std::move(model)), name(std::move(name)) {}

  /// For `CompileOptions::metadata`. With it, the program's checkpoints say which model they are
  /// of, so that `ingot generate`, `eval` and `export` need no flags.
  Metadata metadata() const;
  /// The inverse, without the tokenizer. Nothing for a model that is not of the zoo.
  static std::optional<Model> storedIn(const Metadata& metadata);

  /// `declare`, with the model's window, documents and adapters.
  Task declareIn(Graph& graph) const;
  /// `exportPretrained`, with the model's tokenizer and its adapters merged. Returns whether the
  /// folder has a tokenizer.
  bool exportTo(const std::filesystem::path& folder, const std::filesystem::path& weights,
                DType dtype = f32) const;

  /// Throws an InputError that names `what`, a command or a flag, unless it is a language model.
  void needText(std::string_view what) const;
  /// The value of a setting that is a whole number.
  int64_t setting(const std::string& key) const { return std::stoll(settings().at(key)); }
  /// These two are for a language model.
  TokenShape shape() const;
  int64_t vocabulary() const { return setting("vocab"); }
  ModelSize size() const;
  ModelInputs inputs() const;
  Pretrained pretrained() const { return {std::string(family()), settings(), files}; }

  /// The preset or the folder that the model started from.
  std::string name;
  /// The length of the sequences that it is fed, where that is below its setting "seq".
  std::optional<int64_t> window;
  /// Without one, each byte is a token.
  MaybeTokenizer tokenizer;
  /// Adds the input "documents".
  bool packsDocuments = false;
  /// Why the model has no tokenizer, if its ids are not bytes either.
  std::string tokenizerFault;
  /// `Pretrained::files`
  Metadata files;
  std::optional<LoraOptions> lora;
};

/// The fields are the command line's flags: `--model`, `--set`, `--tokenizer` and so on.
struct ModelChoice {
  /// A preset or a Hugging Face folder. Default: the model of the weights, or "gpt-tiny".
  std::string name = {};
  /// Each is KEY=VALUE.
  std::vector<std::string> settings = {};
  std::string tokenizer = {};
  std::optional<int64_t> seq = {};
  std::optional<int64_t> batch = {};
  bool documents = false;
  bool fromScratch = false;
  std::optional<int64_t> loraRank = {};
  std::optional<double> loraAlpha = {};

  /// The weights to start from: those `given`, or else the folder's. Empty for random ones.
  std::string weights(const std::string& given = {}) const;
  /// The same for a command that trains nothing, where `fromScratch` only describes the run.
  std::string trainedWeights(const std::string& given) const {
    return given.empty() ? weights() : given;
  }
  /// The named model or, without a name, the one that `origin` describes; with all overrides.
  /// `origin` is the metadata of the weights, and a model that does not fit them is refused.
  std::unique_ptr<Model> model(const Metadata& origin = {}) const;

private:
  bool namesFolder() const;
  Model named() const;
  void chooseTokenizer(Model& model, const std::optional<Model>& trained,
                       const Metadata& origin) const;
  void chooseLora(Model& model, const std::optional<Model>& trained) const;
};

} // namespace ingot::models
