#include "tools/ingot/zoo.h"

#include "tools/shared/flag.h"

#include <fmt/format.h>
#include <ingot/error.h>
#include <ingot/model_metadata.h>

#include <algorithm>

namespace ingot::cli {

namespace {

double elementsOf(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape)
    elements *= static_cast<double>(size);
  return elements;
}

/// A copy that is quick to build, and has the same inputs.
Model withLayers(Model model, int layers) {
  if (model.settings().contains("layers"))
    model.set("layers", std::to_string(layers));
  return model;
}

double countParameters(Model model) {
  if (model.isLanguageModel())
    model.set("batch", "1");
  Graph graph;
  model.declare(graph, {.window = model.window});
  double count = 0;
  for (const std::string& path : graph.parameterPaths())
    count += elementsOf(graph.parameter(path).shape());
  return count;
}

} // namespace

void Model::needText(std::string_view what) const {
  if (!isLanguageModel())
    throw InputError(
        fmt::format("{} needs a model that continues text, which {} does not", what, name));
}

TokenShape Model::shape() const {
  return {setting("batch"), window.value_or(setting("seq")), packsDocuments};
}

ModelSize Model::size() const {
  ModelSize size = {.parameters = countParameters(withLayers(*this, 1))};
  const auto layers = static_cast<double>(settings().contains("layers") ? setting("layers") : 1);
  // Two layers tell the size of any number without building it.
  if (layers > 1)
    size.parameters += (countParameters(withLayers(*this, 2)) - size.parameters) * (layers - 1);
  // Each layer's input in 16 bits: a vector for each token, or at least one for each sample.
  const int64_t vectors = isLanguageModel() ? shape().seq : 1;
  const int64_t width = settings().contains("width") ? setting("width") : 1;
  size.activationBytes = 2 * layers * elementsOf({setting("batch"), vectors, width});
  if (!isLanguageModel()) {
    for (const TensorInfo& input : inputs().tensors)
      size.activationBytes += elementsOf(input.shape);
  }
  return size;
}

ModelInputs Model::inputs() const {
  if (isLanguageModel())
    return ModelInputs::of({shape(), vocabulary(), tokenizer, tokenizerFault});
  Graph graph;
  const models::Task task = withLayers(*this, 1).declare(graph);
  return {task.inputs, task.ranges};
}

models::Task Model::declareIn(Graph& graph) const {
  const auto body = [&] { return declare(graph, {window, packsDocuments}); };
  return lora ? ingot::lora(*lora, body) : body();
}

std::string presetNames() { return fmt::format("{}", fmt::join(Model::presets(), ", ")); }

bool isPreset(std::string_view name) { return std::ranges::count(Model::presets(), name) > 0; }

std::unique_ptr<Model> presetModel(std::string_view name) {
  return std::make_unique<Model>(models::ZooModel(name), std::string(name));
}

Metadata metadataOf(const Model& model) {
  Metadata metadata = metadataOf(model.pretrained(), model.name);
  if (model.window)
    metadata.emplace(kWindowKey, fmt::to_string(*model.window));
  if (!model.tokenizerFault.empty())
    metadata.emplace(kTokenizerFaultKey, model.tokenizerFault);
  if (model.lora) {
    metadata.emplace(kLoraRankKey, fmt::to_string(model.lora->rank));
    metadata.emplace(kLoraAlphaKey, fmt::to_string(model.lora->alpha.value()));
  }
  return metadata;
}

std::unique_ptr<Model> storedModel(const Metadata& metadata) {
  const std::optional<Pretrained> stored = modelIn(metadata);
  const auto first = stored ? Model::ofFamily(stored->family) : std::nullopt;
  if (!first)
    return nullptr;
  auto model = std::make_unique<Model>(*first, metadata.at(kModelNameKey));
  if (metadata.contains(kWindowKey))
    model->window = parseWhole(metadata.at(kWindowKey), 1, kMaxCount);
  for (const auto& [key, value] : stored->settings)
    model->set(key, value);
  model->files = stored->files;
  model->tokenizerFault = tokenizerFaultIn(metadata);
  if (metadata.contains(kLoraRankKey) && metadata.contains(kLoraAlphaKey))
    model->lora = {
        .rank = static_cast<int64_t>(parseWhole(metadata.at(kLoraRankKey), 1, kMaxCount)),
        .alpha = parseReal(metadata.at(kLoraAlphaKey), 0, std::numeric_limits<float>::max())};
  return model;
}

} // namespace ingot::cli
