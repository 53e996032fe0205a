// The models of this folder by name, each with its inputs and its loss.
#pragma once

#include <ingot/graph.h>
#include <ingot/program.h>
#include <ingot/tensor_data.h>

#include <any>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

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
  /// The length of the sequences. Default: the setting "seq".
  std::optional<int64_t> window = {};
  /// Adds the input "documents", for packed rows.
  bool documents = false;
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

  /// Declares the inputs of a micro-batch, and the parameters below the graph's root.
  Task declare(Graph& graph, const TextLayout& text = {}) const;

private:
  [[noreturn]] void refuseConfig() const;

  const Family* family_ = nullptr;
  std::any config_;
};

} // namespace ingot::models
