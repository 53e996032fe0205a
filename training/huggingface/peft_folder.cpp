#include "training/huggingface/peft_folder.h"

#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "runtime/executor/whole_tensor.h"
#include "runtime/program/reader.h"
#include "training/huggingface/peft_config.h"

#include <ingot/model_metadata.h>

#include <algorithm>

namespace ingot::huggingface {

namespace {

namespace fs = std::filesystem;

/// Calls `use` on the folder's configuration, whose name it adds to any refusal.
auto withConfig(const fs::path& folder, const auto& use) {
  const fs::path file = folder / kAdapterConfigName;
  const std::string text = readText(file);
  try {
    return use(parseObject(text));
  } catch (const InputError& error) {
    refuse("cannot use '{}': {}", file.c_str(), error.what());
  }
}

ShardTensors openTensors(const fs::path& folder) {
  if (isThere(folder / kAdapterWeightsName))
    return openTensorFile(folder / kAdapterWeightsName);
  if (isThere(folder / "adapter_model.bin"))
    refuse("'{}' has its weights only as a pickle, adapter_model.bin, which can run code and is "
           "never read; load the adapter in PEFT and write safetensors with `save_pretrained`",
           folder.c_str());
  refuse("'{}' has no weights: it lacks {}", folder.c_str(), kAdapterWeightsName);
}

/// The matrix 'A' or 'B' of a module, or of each expert's.
std::vector<ShardTensor> extract(const LinearModule& module, char matrix, const Shape& shape,
                                 ShardTensors& unused) {
  std::vector<ShardTensor> tensors;
  for (const std::string& name : module.names) {
    const std::string key = peftKey(name, matrix);
    const auto found = unused.extract(key);
    if (!found)
      refuse("'{}' is missing", key);
    checkTensor(key, shape, *found.mapped().stored);
    tensors.push_back(found.mapped());
  }
  return tensors;
}

} // namespace

PeftFolder::PeftFolder(const fs::path& folder, const WeightTable& table) : folder_(folder) {
  const PeftConfig config = withConfig(folder, [](const Json& json) { return PeftConfig(json); });
  ShardTensors unused = openTensors(folder);
  for (const std::string& foreign : table.foreignModules)
    std::erase_if(unused, [&](const auto& tensor) {
      return tensor.first.find('.' + foreign + '.') != std::string::npos;
    });
  try {
    for (const LinearModule& module : linearModulesOf(table))
      take(config, module, unused);
    if (!unused.empty())
      refuse("'{}' is no A or B of a targeted linear layer in the model's blocks; Ingot has no "
             "adapters on embeddings or the head",
             unused.begin()->first);
    if (lora_.adapters.empty())
      refuse("\"target_modules\" matches no linear layer of the model");
  } catch (const InputError& error) {
    refuse("the adapter in '{}' does not fit its {} and the model: {}", folder.c_str(),
           kAdapterConfigName, error.what());
  }
  lora_.rank = lora_.adapters.front().rank;
  lora_.alpha = lora_.adapters.front().alpha;
  lora_.dropout = config.dropout();
}

void PeftFolder::take(const PeftConfig& config, const LinearModule& module, ShardTensors& unused) {
  const auto settingsOf = [&](const std::string& name) {
    return config.selects(name) ? std::pair(config.rankOf(name), config.alphaOf(name))
                                : std::pair<int64_t, double>();
  };
  const auto [rank, alpha] = settingsOf(module.names.front());
  for (const std::string& name : std::span(module.names).subspan(1)) {
    if (settingsOf(name) != std::pair(rank, alpha))
      refuse("'{}' and '{}' differ, and Ingot gives all experts of a layer equal adapters",
             module.names.front(), name);
  }
  if (rank == 0)
    return;
  const Adapter& adapter = lora_.adapters.emplace_back(module.adapter(rank, alpha));
  const Shape a = {rank, module.inputs};
  const Shape b = {adapter.rows, rank};
  parameters_[adapter.pathOfA()] = {module.stacked(a), extract(module, 'A', a, unused)};
  parameters_[adapter.pathOfB()] = {module.stacked(b), extract(module, 'B', b, unused)};
}

std::map<std::string, Shape, std::less<>> PeftFolder::shapes() const {
  std::map<std::string, Shape, std::less<>> shapes;
  for (const auto& [path, parameter] : parameters_)
    shapes[path] = parameter.shape;
  return shapes;
}

std::vector<float> PeftFolder::read(const std::string& path) const {
  const auto& [shape, tensors] = parameters_.at(path);
  std::vector<float> values(elementCount(shape));
  const size_t count = values.size() / tensors.size();
  for (size_t i = 0; i < tensors.size(); ++i)
    tensors[i].read(0, std::span(values).subspan(i * count, count));
  return values;
}

void PeftFolder::checkFits(const Program& program) const {
  const auto reject = [&](const std::string& reason) {
    refuse(
        "the adapter in '{}' does not fit the program: {}; build the model with the options of "
        "`readAdapter`, or compile it with the adapter's --lora, --lora-alpha and --lora-targets",
        folder_.c_str(), reason);
  };
  auto unused = shapes();
  for (const TensorInfo& parameter : program.parameters()) {
    const auto found = unused.extract(parameter.name);
    if (isAdapter(parameter.name) && (!found || found.mapped() != parameter.shape))
      reject(fmt::format("it lacks '{}', {}", parameter.name, toString(parameter.shape)));
  }
  if (!unused.empty())
    reject(fmt::format("the program lacks '{}'", unused.begin()->first));
  const std::optional<LoraOptions> own = loraIn(program.metadata());
  for (const Adapter& adapter : lora_.adapters) {
    if (own && own->alphaOf(adapter) != adapter.alpha)
      reject(fmt::format("the alpha of '{}' is {} there and {} in the program", adapter.path(),
                         adapter.alpha, own->alphaOf(adapter)));
  }
}

void PeftFolder::load(const format::Program& program, const Executor& executor) const {
  for (const auto& [path, parameter] : parameters_) {
    const std::vector<float> values = read(path);
    executor.whole(*findState(program, path)).write(0, std::as_bytes(std::span(values)));
  }
}

} // namespace ingot::huggingface

namespace ingot {

bool isAdapterFolder(const std::filesystem::path& path) {
  using namespace huggingface;
  return !path.empty() &&
         (isThere(path / kAdapterConfigName) || isThere(path / kAdapterWeightsName));
}

std::filesystem::path baseOfAdapter(const std::filesystem::path& adapter,
                                    const std::filesystem::path& given) {
  using namespace huggingface;
  if (!given.empty())
    return given;
  std::string named =
      withConfig(adapter, [](const Json& json) { return textOf(json, kBaseField, ""); });
  if (named.empty() || !isPretrainedFolder(named))
    refuse("'{}' is a PEFT adapter, and its \"{}\", '{}', is no model's folder here; name that "
           "folder in the field, or with --model DIR",
           adapter.c_str(), kBaseField, named);
  return named;
}

} // namespace ingot
