// All that the tools know of models. A new family is one file here and one row in zoo.cpp.
#pragma once

#include <ingot/data.h>
#include <ingot/graph.h>
#include <ingot/lora.h>
#include <ingot/program.h>
#include <ingot/tokenizer.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::cli {

/// Known without building the whole graph. In floating point, since a mistyped size can overflow
/// any integer.
struct ModelSize {
  double parameters = 0;
  /// What backward needs at the least, however much is recomputed.
  double activationBytes = 0;
};

/// A member of a family of models.
class Model {
public:
  virtual ~Model() = default;

  /// `--set`, `--seq` and `--batch`. Throws an InputError for an unknown key or a bad value.
  virtual void set(std::string_view key, std::string_view value) = 0;
  /// Every key of `set`, with a value that it reads back exactly.
  virtual Metadata settings() const = 0;

  virtual TokenShape shape() const = 0;
  virtual int64_t vocabulary() const = 0;
  virtual ModelSize size() const = 0;

  /// Declares the inputs of a micro-batch, and returns what training lowers.
  virtual Tensor loss(Graph& graph) const = 0;
  /// Declares the input "ids" of `batch` sequences, and returns their logits.
  virtual Tensor logits(Graph& graph, int64_t batch) const = 0;

  /// That of the preset or the folder which it started from.
  std::string name;
  std::string family;
  /// The length of the sequences that it is fed, where that is below its setting "seq".
  std::optional<int64_t> window;
  /// Without one, each byte is a token.
  std::optional<Tokenizer> tokenizer;
  /// `loss` also declares the input "documents".
  bool packsDocuments = false;
  /// Why it has no tokenizer, if its ids are not bytes either.
  std::string tokenizerFault;
  /// `Pretrained::files`
  Metadata files;
  /// With an alpha.
  std::optional<LoraOptions> lora;
};

struct Family {
  /// Programs and checkpoints hold this name and the model's settings, so neither may change.
  std::string_view name;
  std::vector<std::string_view> presets;
  std::unique_ptr<Model> (*make)(std::string_view preset);
};

Family gptFamily();
Family llamaFamily();

/// "gpt-tiny, gpt-baby, ..."
std::string presetNames();
bool isPreset(std::string_view name);
/// Throws an InputError for an unknown name.
std::unique_ptr<Model> presetModel(std::string_view name);

/// What a program and its checkpoints remember of their model.
Metadata metadataOf(const Model& model);
/// Null for the metadata of a model that is not from the zoo.
std::unique_ptr<Model> storedModel(const Metadata& metadata);

double countParameters(const Graph& graph);

} // namespace ingot::cli
