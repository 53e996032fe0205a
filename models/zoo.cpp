#include "models/family/family.h"

#include <algorithm>

namespace ingot::models {

#define FAMILY(name) Family name##Family();
#define HUGGING_FACE_FAMILY FAMILY
#include "models/families.def"

namespace {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
#define FAMILY(name) name##Family(),
#define HUGGING_FACE_FAMILY FAMILY
#include "models/families.def"
  };
  return all;
}

double elementsOf(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape)
    elements *= static_cast<double>(size);
  return elements;
}

/// A copy that is quick to build, and has the same inputs.
ZooModel withLayers(ZooModel model, int layers) {
  model.lora.reset();
  if (model.settings().contains("layers"))
    model.set("layers", std::to_string(layers));
  return model;
}

double countParameters(ZooModel model) {
  if (model.isLanguageModel())
    model.set("batch", "1");
  Graph graph;
  model.declare(graph);
  double count = 0;
  for (const std::string& path : graph.parameterPaths())
    count += elementsOf(graph.parameter(path).shape());
  return count;
}

} // namespace

std::vector<std::string_view> ZooModel::presets() {
  std::vector<std::string_view> names;
  for (const Family& family : families()) {
    for (const auto& preset : family.presets)
      names.push_back(preset.name);
  }
  return names;
}

ZooModel::ZooModel(std::string_view preset) : name(preset) {
  for (const Family& family : families()) {
    for (const auto& [known, config] : family.presets) {
      if (known == preset) {
        family_ = &family;
        config_ = config;
        return;
      }
    }
  }
  refuse("unknown model '{}'; choose from: {}", preset, fmt::to_string(fmt::join(presets(), ", ")));
}

std::optional<ZooModel> ZooModel::ofFamily(std::string_view family) {
  const auto found = std::ranges::find(families(), family, &Family::name);
  if (found == families().end())
    return std::nullopt;
  return ZooModel(found->presets.front().name);
}

std::string_view ZooModel::family() const { return family_->name; }

bool ZooModel::isLanguageModel() const { return family_->isLanguageModel; }

void ZooModel::set(std::string_view key, std::string_view value) {
  assign(family_->tableOf(config_), key, value);
}

Metadata ZooModel::settings() const {
  std::any config = config_;
  return textsOf(family_->tableOf(config));
}

void ZooModel::refuseConfig() const {
  refuse("the family '{}' has another type of configuration", family());
}

Task ZooModel::declare(Graph& graph, const TextLayout& text) const {
  if (!isLanguageModel() && (text.window || text.documents))
    refuse("a TextLayout is for a language model, not '{}'", family());
  Inputs inputs(graph, {text.window ? text.window : window, text.documents || packsDocuments});
  const auto body = [&] { return family_->taskOf(inputs, config_); };
  const Task task = lora ? ingot::lora(*lora, body) : body();
  return {task.output, task.loss, inputs.declared, inputs.ranges};
}

void ZooModel::addDecoder(Graph& graph, const DecoderOptions& options) const {
  needText("a decoder");
  const auto model = [&](const Scope& scope, const Tensor& ids) {
    Inputs inputs(graph, scope, ids);
    const auto body = [&] { return family_->taskOf(inputs, config_).output; };
    return lora ? ingot::lora(*lora, body) : body();
  };
  ingot::addDecoder(graph, model, options);
}

void ZooModel::needText(std::string_view what) const {
  if (!isLanguageModel())
    refuse("{} needs a model that continues text, which {} does not", what, name);
}

TokenShape ZooModel::shape() const {
  return {setting("batch"), window.value_or(setting("seq")), packsDocuments};
}

ModelSize ZooModel::size() const {
  const bool layersDiffer = Metadata(settings())["expert_layers"].find('0') != std::string::npos;
  ModelSize size = {.parameters = countParameters(layersDiffer ? *this : withLayers(*this, 1))};
  const auto layers = static_cast<double>(settings().contains("layers") ? setting("layers") : 1);
  // Two layers tell the size of any number of layers, without building them all.
  if (layers > 1 && !layersDiffer)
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

ModelInputs ZooModel::inputs() const {
  if (isLanguageModel())
    return ModelInputs::of({shape(), vocabulary(), tokenizer, tokenizerFault});
  Graph graph;
  const Task task = withLayers(*this, 1).declare(graph);
  return {task.inputs, task.ranges};
}

bool ZooModel::exportTo(const std::filesystem::path& folder, const std::filesystem::path& weights,
                        DType dtype, bool averaged, bool adapter) const {
  needText("export");
  Pretrained exported = pretrained();
  if (!tokenizer && tokenizerFault.empty() && vocabulary() == kByteValues)
    exported.files["tokenizer.json"] = Tokenizer::bytes().json();
  exportPretrained(exported, weights, folder,
                   {.dtype = dtype,
                    .tokenizer = tokenizer,
                    .averaged = averaged,
                    .lora = lora,
                    .adapter = adapter,
                    .base = loraBase});
  return tokenizer || exported.hasTokenizer();
}

Metadata ZooModel::metadata() const {
  Metadata metadata = metadataOf(pretrained(), name);
  if (window)
    metadata[kWindowKey] = fmt::to_string(*window);
  if (tokenizer)
    tokenizer->storeIn(metadata);
  if (!tokenizerFault.empty())
    metadata[kTokenizerFaultKey] = tokenizerFault;
  if (lora)
    storeLora(*lora, metadata);
  if (lora && !loraBase.empty())
    metadata[kLoraBaseKey] = loraBase;
  return metadata;
}

std::optional<ZooModel> ZooModel::storedIn(const Metadata& metadata) {
  const std::optional<Pretrained> stored = modelIn(metadata);
  auto model = stored ? ofFamily(stored->family) : std::nullopt;
  if (!model)
    return std::nullopt;
  model->name = metadata.at(kModelNameKey);
  for (const auto& [key, value] : stored->settings)
    model->set(key, value);
  model->files = stored->files;
  model->tokenizerFault = tokenizerFaultIn(metadata);
  if (metadata.contains(kWindowKey))
    assign({{kWindowKey, Size{&model->window.emplace()}, "the stored sequence length"}}, kWindowKey,
           metadata.at(kWindowKey));
  model->lora = loraIn(metadata);
  if (metadata.contains(kLoraBaseKey))
    model->loraBase = metadata.at(kLoraBaseKey);
  return model;
}

} // namespace ingot::models
