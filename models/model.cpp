#include "runtime/base/refuse.h"

#include <ingot/models/model.h>
#include <ingot/models/settings.h>

namespace ingot::models {

namespace {

double elementsOf(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape)
    elements *= static_cast<double>(size);
  return elements;
}

double alphaOf(const LoraOptions& lora) {
  return lora.alpha.value_or(static_cast<double>(lora.rank));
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
    refuse("{} needs a model that continues text, which {} does not", what, name);
}

TokenShape Model::shape() const {
  return {setting("batch"), window.value_or(setting("seq")), packsDocuments};
}

ModelSize Model::size() const {
  ModelSize size = {.parameters = countParameters(withLayers(*this, 1))};
  const auto layers = static_cast<double>(settings().contains("layers") ? setting("layers") : 1);
  // Two layers tell the size of any number of layers, without building them all.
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
  const Task task = withLayers(*this, 1).declare(graph);
  return {task.inputs, task.ranges};
}

Task Model::declareIn(Graph& graph) const {
  const auto body = [&] { return declare(graph, {window, packsDocuments}); };
  return lora ? ingot::lora(*lora, body) : body();
}

bool Model::exportTo(const std::filesystem::path& folder, const std::filesystem::path& weights,
                     DType dtype) const {
  needText("export");
  Pretrained exported = pretrained();
  if (!tokenizer && tokenizerFault.empty() && vocabulary() == kByteValues)
    exported.files["tokenizer.json"] = Tokenizer::bytes().json();
  exportPretrained(exported, weights, folder,
                   {dtype, tokenizer, lora ? std::optional(alphaOf(*lora)) : std::nullopt});
  return tokenizer || exported.hasTokenizer();
}

Metadata Model::metadata() const {
  Metadata metadata = metadataOf(pretrained(), name);
  if (window)
    metadata[kWindowKey] = fmt::to_string(*window);
  if (tokenizer)
    tokenizer->storeIn(metadata);
  if (!tokenizerFault.empty())
    metadata[kTokenizerFaultKey] = tokenizerFault;
  if (lora) {
    metadata[kLoraRankKey] = fmt::to_string(lora->rank);
    metadata[kLoraAlphaKey] = fmt::to_string(alphaOf(*lora));
  }
  return metadata;
}

std::optional<Model> Model::storedIn(const Metadata& metadata) {
  const std::optional<Pretrained> stored = modelIn(metadata);
  const auto first = stored ? ofFamily(stored->family) : std::nullopt;
  if (!first)
    return std::nullopt;
  Model model(*first, metadata.at(kModelNameKey));
  for (const auto& [key, value] : stored->settings)
    model.set(key, value);
  model.files = stored->files;
  model.tokenizerFault = tokenizerFaultIn(metadata);
  const auto read = [&](const Setting& key) {
    assign({key}, key.name, metadata.find(key.name)->second);
  };
  if (metadata.contains(kWindowKey))
    read({kWindowKey, Size{&model.window.emplace()}, "the stored sequence length"});
  if (metadata.contains(kLoraRankKey) && metadata.contains(kLoraAlphaKey)) {
    read({kLoraRankKey, Size{&model.lora.emplace().rank}, "the stored rank"});
    read({kLoraAlphaKey, Positive{&model.lora->alpha.emplace()}, "the stored alpha"});
  }
  return model;
}

} // namespace ingot::models
