// What every family's model is written with: the tensor language, the layers, checks of its
// settings, and the `Family` that makes it one of the zoo.
#pragma once

#include "runtime/base/refuse.h"

#include <fmt/format.h>
#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/losses.h>
#include <ingot/models/settings.h>
#include <ingot/models/zoo.h>
#include <ingot/nn.h>
#include <ingot/parallel.h>
#include <ingot/regions.h>
#include <ingot/vision.h>

#include <cmath>

namespace ingot::models {

/// Declares a model's inputs, and notes what they may hold.
class Inputs {
public:
  Inputs(Graph& graph, TextLayout layout) : graph_(graph), root_(graph.root()), layout_(layout) {}
  /// For a decoder, which brings its own scope and ids.
  Inputs(Graph& graph, Scope root, Tensor ids)
      : graph_(graph), root_(std::move(root)), ids_(std::move(ids)) {}

  Scope root() const { return root_; }

  Tensor reals(std::string_view name, const Shape& shape, InputRange range = {-1, 1});
  /// In [least, limit).
  Tensor integers(std::string_view name, const Shape& shape, int64_t limit, int64_t least = 0);
  Tensor images(const auto& config) {
    return reals("images", {config.batch, config.image, config.image, config.channels});
  }
  Tensor flags(std::string_view name, const Shape& shape) { return add(name, boolean, shape); }
  /// The `weights` for a loss, without which a last partial batch could not be evaluated.
  Tensor sampleWeights(int64_t batch) { return add(kSampleWeights, f32, {batch}); }

  struct Text {
    Tensor ids;
    Tensor labels;
    /// Undefined unless rows are packed.
    Tensor documents;
  };
  /// All inputs of a language model.
  Text text(int64_t batch, int64_t seq, int64_t vocab);

  std::vector<TensorInfo> declared;
  InputRanges ranges;

private:
  Tensor add(std::string_view name, DType dtype, const Shape& shape);

  Graph& graph_;
  Scope root_;
  TextLayout layout_;
  Tensor ids_;
};

/// A task's last argument to its model, so that profiles and blame name the model's own lines.
inline constexpr Here kOwnLines;

/// Declares the "labels" of `logits` [batch, ..., classes], and gives their cross-entropy.
Task classify(Inputs& inputs, const Tensor& logits);
/// The "weight" [vocab, width] of an embedding or a head. Tensor parallelism splits its rows.
Tensor tokenMatrix(const Scope& scope, int64_t vocab, int64_t width, double initStd);

/// The logits of x, by the embedding `tokens` if the head is tied, and else by the layer "head".
Tensor languageHead(const Scope& scope, const Tensor& x, Tensor tokens, const auto& config) {
  if (!config.tiedHead)
    tokens = tokenMatrix(scope / "head", config.vocab, config.width, config.initStd);
  return nn::linear(x, tokens);
}
/// For a branch's last layer: 2 * layers branches should start with the variance of one.
double outInitStdOf(const auto& config) {
  return config.initStd / std::sqrt(2 * static_cast<double>(config.layers));
}

template <class Config> struct Preset {
  std::string_view name;
  Config config;
};

/// Models with one type of configuration, which each std::any holds.
struct Family {
  std::string_view name;
  bool isLanguageModel = false;

  std::vector<Preset<std::any>> presets = {};
  Settings (*tableOf)(std::any& config) = nullptr;
  std::function<Task(Inputs& inputs, const std::any& config)> taskOf = {};
};

/// Fills in the last three fields. `taskOf` gives the output and the loss. A setting "layers" must
/// count layers that, from the second on, have equally many parameters.
template <class Config>
Family define(Family family, Task (*taskOf)(Inputs&, const Config&),
              const std::vector<Preset<Config>>& presets) {
  for (const auto& [name, config] : presets)
    family.presets.push_back({name, config});
  family.tableOf = [](std::any& config) { return std::any_cast<Config&>(config).table(); };
  family.taskOf = [=](Inputs& inputs, const std::any& config) {
    return taskOf(inputs, std::any_cast<const Config&>(config));
  };
  return family;
}

void checkConfig(auto config) { checkValues(config.table()); }
/// These throw an InputError for settings that do not fit together.
void checkHeads(int64_t width, int64_t heads);
void checkMultiple(std::string_view name, int64_t value, int64_t factor);
void checkHalvings(std::string_view name, int64_t value, int64_t times);

inline constexpr int64_t kAnySize = -1;
/// Fails at the model's caller unless x, which is `what`, has this type and shape.
void needInput(const CallSite& site, std::string_view what, const Tensor& x, DType dtype,
               const Shape& shape);

} // namespace ingot::models
