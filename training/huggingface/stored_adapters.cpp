#include "training/huggingface/stored_adapters.h"

#include "runtime/base/refuse.h"

#include <algorithm>

namespace ingot::huggingface {

namespace {

std::string parentOf(const std::string& path) { return path.substr(0, path.rfind('/')); }

/// The shape of a matrix, or of a stack of them.
const Shape& matrixAt(const StoredParameters& stored, const std::string& path) {
  const auto found = stored.shapes().find(path);
  if (found == stored.shapes().end() || found->second.size() < 2)
    refuse("it lacks the matrix '{}' of an adapter", path);
  return found->second;
}

/// The adapter whose B lies in `scope`, where transformers has no module for just its rows: that of
/// a whole layer, or of a projection of "qkv" or "gate_up". All projections but the first are
/// alike.
Adapter adapterAt(const StoredParameters& stored, const std::string& scope, int64_t rows) {
  if (stored.shapes().contains(scope + "/weight"))
    return {.layer = scope, .rows = rows};
  const std::string layer = parentOf(scope);
  const int64_t outputs = matrixAt(stored, layer + "/weight").end()[-2];
  for (const int64_t count : {2, 3}) {
    for (int64_t index = 0; index < count; ++index) {
      Adapter adapter = {layer, projectionName(layer, index, count),
                         index == 0 ? 0 : outputs - ((count - index) * rows), rows};
      if (adapter.path() == scope)
        return adapter;
    }
  }
  refuse("the model lacks the layer of the adapter '{}'", scope);
}

void checkFits(const Adapter& adapter, const StoredParameters& stored) {
  const Shape& weight = matrixAt(stored, adapter.layer + "/weight");
  Shape a = weight;
  a.end()[-2] = adapter.rank;
  Shape b = weight;
  b.end()[-2] = adapter.rows;
  b.back() = adapter.rank;
  const int64_t spare = weight.end()[-2] - adapter.rows;
  if (matrixAt(stored, adapter.pathOfA()) != a || matrixAt(stored, adapter.pathOfB()) != b ||
      adapter.rank < 1 || adapter.firstRow < 0 || adapter.firstRow > spare ||
      (adapter.projection.empty() && spare != 0))
    refuse("the adapter '{}' does not fit its layer", adapter.path());
}

double alphaOf(const Adapter& adapter, const ExportOptions& options) {
  if (!options.lora && !options.loraAlpha)
    refuse("it has adapters, and their alpha is needed to export them");
  return options.lora ? options.lora->alphaOf(adapter) : *options.loraAlpha;
}

} // namespace

std::vector<Adapter> adaptersIn(const StoredParameters& stored,
                                const std::vector<LinearModule>& modules,
                                const ExportOptions& options) {
  std::map<std::string, Adapter> known;
  for (const LinearModule& module : modules)
    known.emplace(module.rows.path(), module.rows);
  std::vector<Adapter> adapters;
  for (const auto& [path, shape] : stored.shapes()) {
    if (!isAdapter(path) || !path.ends_with(kAdapterB))
      continue;
    const std::string scope = parentOf(path);
    const int64_t rows = matrixAt(stored, path).end()[-2];
    Adapter adapter = known.contains(scope) ? known.at(scope) : adapterAt(stored, scope, rows);
    adapter.rank = shape.back();
    checkFits(adapter, stored);
    adapter.alpha = alphaOf(adapter, options);
    adapters.push_back(adapter);
  }
  return adapters;
}

void merge(const Adapter& adapter, StoredParameters& stored, std::span<float> weight) {
  const std::vector<float> a = stored.read(adapter.pathOfA());
  const std::vector<float> b = stored.read(adapter.pathOfB());
  const Shape& shape = stored.shapes().at(adapter.layer + "/weight");
  const int64_t inputs = shape.back();
  const int64_t rank = adapter.rank;
  const auto scale = static_cast<float>(adapter.alpha / static_cast<double>(rank));
  // The product is summed before it is added, since each of its terms is small beside the weight.
  std::vector<float> change;
  for (int64_t line = 0; line < std::ssize(b) / rank; ++line) {
    const int64_t expert = line / adapter.rows;
    change.assign(inputs, 0);
    for (int64_t k = 0; k < rank; ++k) {
      const float factor = b[(line * rank) + k];
      const float* const rowOfA = &a[((expert * rank) + k) * inputs];
      for (int64_t i = 0; i < inputs; ++i)
        change[i] += factor * rowOfA[i];
    }
    const int64_t row = (expert * shape.end()[-2]) + adapter.firstRow + (line % adapter.rows);
    for (int64_t i = 0; i < inputs; ++i)
      weight[(row * inputs) + i] += scale * change[i];
  }
}

} // namespace ingot::huggingface
