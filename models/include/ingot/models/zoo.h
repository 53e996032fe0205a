// The models of this folder, each with its inputs and its loss: chosen from a preset, a Hugging
// Face folder or a checkpoint, and recorded in the metadata of programs and checkpoints.
#pragma once

#include <ingot/decoding.h>
#include <ingot/lora.h>
#include <ingot/model_metadata.h>
#include <ingot/open_data.h>

#include <any>

namespace ingot::models {

struct Family;

/// A model in a graph, ready to be trained.
struct Task {
  /// The model's first output, such as the logits.
  Tensor output;
  Tensor loss;
  /// All that a batch must feed, and what RandomData may put there.
  std::vector<TensorInfo> inputs = {};
  InputRanges ranges = {};
};

/// How a language model is fed.
struct TextLayout {
  /// The length of the sequences. Default: the model's.
  std::optional<int64_t> window = {};
  /// Adds the input "documents", for packed rows.
  bool documents = false;
};

/// Known without building the whole graph. In floating point, since a mistyped size can overflow
/// any integer.
struct ModelSize {
  double parameters = 0;
  /// What the backward pass needs at the least, even with full gradient checkpointing.
  double activationBytes = 0;
};

///     ZooModel model("bert-tiny");
///     model.set("layers", "6");
///     const Task task = model.declare(graph);
///     graph.minimize(task.loss, AdamW{});
class ZooModel {
public:
  static std::vector<std::string_view> presets();
  /// Throws an InputError that lists the presets, unless this is one.
  explicit ZooModel(std::string_view preset);
  /// The first preset of a `family()`, or nothing for an unknown one.
  static std::optional<ZooModel> ofFamily(std::string_view family);

  /// Programs and checkpoints hold this name and the settings, so neither ever changes.
  std::string_view family() const;
  /// Whether it predicts the "labels" that follow its "ids", both [batch, seq].
  bool isLanguageModel() const;

  /// Sets a field from text, by its name in the configuration's `table()`.
  void set(std::string_view key, std::string_view value);
  /// Every key of `set`, with a value that it reads back exactly. All models have "batch".
  Metadata settings() const;
  /// `config<BertConfig>()`. Throws an InputError for another family's type.
  template <class Config> Config config() const {
    if (const auto* config = std::any_cast<Config>(&config_))
      return *config;
    refuseConfig();
  }

  /// Declares the inputs of a micro-batch, and the parameters, adapters included, below the graph's
  /// root. `text` overrides `window` and `packsDocuments` where it is set.
  Task declare(Graph& graph, const TextLayout& text = {}) const;
  /// `ingot::addDecoder` for a language model. It shares the parameters of an earlier `declare`.
  void addDecoder(Graph& graph, const DecoderOptions& options) const;

  /// For `CompileOptions::metadata`. With it, the program's checkpoints say which model they are
  /// of, so that `ingot generate`, `eval` and `export` need no flags.
  Metadata metadata() const;
  /// The inverse, without the tokenizer. Nothing for a model that is not of the zoo.
  static std::optional<ZooModel> storedIn(const Metadata& metadata);

  /// `exportPretrained`, with the model's tokenizer and its adapters merged, or with `adapter`
  /// those alone. Returns whether the folder has a tokenizer.
  bool exportTo(const std::filesystem::path& folder, const std::filesystem::path& weights,
                DType dtype = f32, bool averaged = false, bool adapter = false) const;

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
  /// The folder whose weights lie under the adapters. Empty if they are not a folder's.
  std::string loraBase;

private:
  [[noreturn]] void refuseConfig() const;

  const Family* family_ = nullptr;
  std::any config_;
};

/// The fields are the command line's flags: `--model`, `--set`, `--tokenizer` and so on.
struct ModelChoice {
  /// A preset, a Hugging Face folder or a `.pt2` archive. Default: the model of the weights, or
  /// "gpt-tiny".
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
  std::vector<std::string> loraTargets = {};
  std::optional<double> loraDropout = {};
  /// `ImportOptions::evaluation`, for an archive.
  std::string evalModel = {};

  bool namesArchive() const;
  /// The weights to start from: those `given`, or else the folder's or the archive's. Empty for
  /// random ones.
  std::string weights(const std::string& given = {}) const;
  /// The same for a command that trains nothing, where `fromScratch` only describes the run.
  std::string trainedWeights(const std::string& given) const {
    return given.empty() ? weights() : given;
  }
  /// `WeightsOptions::base` for the weights `given`: the named folder, if they are a PEFT adapter.
  std::string baseOf(const std::string& given) const;
  /// The named model or, without a name, the one that `origin` describes; with all overrides.
  /// `origin` is the metadata of the weights, and a model that does not fit them is refused, as is
  /// an archive.
  ZooModel model(const Metadata& origin = {}) const;

private:
  bool namesFolder() const;
  ZooModel named() const;
  void chooseTokenizer(ZooModel& model, const std::optional<ZooModel>& trained,
                       const Metadata& origin) const;
  void chooseLora(ZooModel& model, const std::optional<ZooModel>& trained,
                  const Metadata& origin) const;
};

} // namespace ingot::models
