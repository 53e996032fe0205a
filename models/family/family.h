// What makes a model one of the zoo. A new family defines its function here, and has a row in
// zoo.cpp; the tools then know it.
#pragma once

#include "models/family/settings.h"

#include <ingot/models/zoo.h>

#include <any>
#include <functional>

namespace ingot::models {

/// Declares a model's inputs, and notes what they may hold.
class Inputs {
public:
  Inputs(Graph& graph, const TextLayout& layout, Task& task)
      : graph_(graph), layout_(layout), task_(task) {}

  Scope root() const { return graph_.root(); }

  Tensor reals(std::string_view name, const Shape& shape, InputRange range = {-1, 1});
  /// In [least, limit).
  Tensor integers(std::string_view name, const Shape& shape, int64_t limit, int64_t least = 0);
  Tensor flags(std::string_view name, const Shape& shape);
  /// The `weights` for a loss, without which a last partial batch could not be evaluated.
  Tensor sampleWeights(int64_t batch);

  struct Text {
    Tensor ids;
    Tensor labels;
    /// No tensor unless rows are packed.
    Tensor documents;
  };
  /// All inputs of a language model.
  Text text(int64_t batch, int64_t seq, int64_t vocab);

private:
  Tensor add(std::string_view name, DType dtype, const Shape& shape);

  Graph& graph_;
  const TextLayout& layout_;
  Task& task_;
};

/// `Task::output` and `Task::loss`
struct Objective {
  Tensor output;
  Tensor loss;
};

/// Declares the "labels" of `logits` [batch, ..., classes], and gives their cross-entropy.
Objective classify(Inputs& inputs, const Tensor& logits);

/// Models with one type of configuration, which each std::any holds.
struct Family {
  std::string_view name;
  /// For messages: "a GPT".
  std::string_view kind;
  bool isLanguageModel = false;

  std::vector<Preset<std::any>> presets = {};
  std::function<Settings(std::any& config)> settingsOf = {};
  std::function<Objective(Inputs& inputs, const std::any& config)> objectiveOf = {};
};

/// Fills in the last three fields. A setting "layers" must count layers that, from the second on,
/// have equally many parameters.
template <class Config>
Family define(Family family, Settings (*settingsOf)(Config&),
              Objective (*objectiveOf)(Inputs&, const Config&),
              const std::vector<Preset<Config>>& presets) {
  for (const auto& [name, config] : presets)
    family.presets.push_back({name, config});
  family.settingsOf = [=](std::any& config) { return settingsOf(std::any_cast<Config&>(config)); };
  family.objectiveOf = [=](Inputs& inputs, const std::any& config) {
    return objectiveOf(inputs, std::any_cast<const Config&>(config));
  };
  return family;
}

inline constexpr int64_t kAnySize = -1;
/// Fails at the model's caller unless x, which is `what`, has this type and shape.
void needInput(const CallSite& site, std::string_view what, const Tensor& x, DType dtype,
               const Shape& shape);

Family bertFamily();
Family dlrmFamily();
Family gptFamily();
Family internLmFamily();
Family llamaFamily();
Family nfNetFamily();
Family resNetFamily();
Family speechLstmFamily();
Family t5Family();
Family uNetFamily();
Family vaeFamily();
Family vitFamily();
Family wav2Vec2Family();

} // namespace ingot::models
