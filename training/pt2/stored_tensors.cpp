#include "training/pt2/stored_tensors.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/pt2/zip_file.h"

#include <algorithm>
#include <map>
#include <set>

namespace ingot::pt2 {

namespace {

using Json = nlohmann::json;

/// The elements that all tensors together may have beyond those stored, by strides of 0.
constexpr int64_t kMaxRepeats = 1 << 26;

StoredTensor parseTensor(const std::string& name, const Json& payload, const std::string& folder,
                         const Zip& zip) {
  if (member(payload, "use_pickle") != false)
    refuse("it is a pickle, which Ingot never opens; replace the tensor subclass or the custom "
           "object by a plain tensor");
  const Json& file = member(payload, "path_name");
  if (!file.is_string())
    refuse("\"path_name\" is missing");
  StoredTensor tensor = {parseTensorMeta(member(payload, "tensor_meta")), name, pathOfKey(name)};
  tensor.file = folder + file.get<std::string>();
  const uint64_t bytes = zip.bytesOf(tensor.file);
  const int64_t extent = extentOf(tensor);
  if (extent > 0 && bytes == 0)
    refuse("it has no values; export a module whose tensors are neither fake nor on the meta "
           "device");
  if (const uint64_t end = (tensor.offset + extent) * sizeOf(tensor.type);
      extent > 0 && end > bytes)
    refuse("it ends at byte {} of '{}', which has {}", end, tensor.file, bytes);
  return tensor;
}

/// `kind` is "weights" or "constants".
std::vector<StoredTensor> parseList(Zip& zip, const std::string& model, const std::string& kind) {
  const std::string folder = fmt::format("data/{}/", kind);
  const std::string list = fmt::format("{}{}_{}_config.json", folder, model, kind);
  if (!zip.contains(list) && zip.contains(folder + model + ".pt"))
    refuse("its {} are a pickle, which Ingot never opens; export it again with PyTorch 2.14", kind);
  const std::string text = zip.text(list);
  Json whole;
  try {
    whole = parseJson(text);
  } catch (const InputError& error) {
    refuse("its entry '{}' is not sound JSON: {}", list, error.what());
  }
  const Json& config = member(whole, "config");
  if (!config.is_object())
    refuse("its entry '{}' lacks \"config\"", list);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, payload] : config.items()) {
    try {
      tensors.push_back(parseTensor(name, payload, folder, zip));
    } catch (const InputError& error) {
      refuse("the tensor '{}': {}", name, error.what());
    }
  }
  return tensors;
}

/// A state dict goes from module to module, and has each one's parameters and then its buffers. The
/// signature lists all parameters and then all buffers, and the call graph all modules.
void sortAsStateDict(std::vector<StoredTensor>& tensors, const Json& graph) {
  std::map<std::string, size_t> modules;
  std::map<std::string, size_t> inputs;
  const auto add = [](auto& places, const Json& name) {
    if (name.is_string())
      places.emplace(name.get<std::string>(), places.size());
  };
  for (const Json& module : member(graph, "module_call_graph"))
    add(modules, member(module, "fqn"));
  for (const Json& spec : member(member(graph, "signature"), "input_specs")) {
    add(inputs, member(member(spec, "parameter"), "parameter_name"));
    add(inputs, member(member(spec, "buffer"), "buffer_name"));
  }
  const auto placeIn = [](const auto& places, const std::string& name) {
    const auto found = places.find(name);
    return found == places.end() ? places.size() : found->second;
  };
  std::ranges::sort(tensors, {}, [&](const StoredTensor& tensor) {
    const size_t dot = tensor.name.rfind('.');
    return std::tuple(placeIn(modules, tensor.name.substr(0, dot == std::string::npos ? 0 : dot)),
                      placeIn(inputs, tensor.name), std::string_view(tensor.name));
  });
}

/// Views of one storage may interleave, as the columns of a matrix do, and still share no element.
void checkDisjoint(const std::vector<const StoredTensor*>& views, uint64_t bytes) {
  std::vector<bool> isTaken(bytes / sizeOf(views.front()->type));
  for (const StoredTensor* view : views) {
    bool overlaps = view->type != views.front()->type;
    if (!overlaps)
      forEachPlace(*view, [&](int64_t place) { overlaps |= isTaken[view->offset + place]; });
    if (overlaps)
      refuse("'{}' shares memory with another view of the storage of '{}', and is not tied to it "
             "with the same shape, strides and requires_grad; give it a copy with clone()",
             view->name, views.front()->name);
    forEachPlace(*view, [&](int64_t place) { isTaken[view->offset + place] = true; });
  }
}

void findTies(std::vector<StoredTensor>& tensors, const Zip& zip) {
  using Place = std::tuple<std::string_view, int64_t, Shape, Shape, Type, bool>;
  std::map<Place, const StoredTensor*> firsts;
  std::map<std::string, std::vector<const StoredTensor*>> views;
  int64_t repeats = 0;
  for (StoredTensor& tensor : tensors) {
    const int64_t count = elementCount(tensor.shape);
    if (count == 0)
      continue;
    const auto [first, isNew] =
        firsts.emplace(Place(tensor.file, tensor.offset, tensor.shape, tensor.strides, tensor.type,
                             tensor.requiresGrad),
                       &tensor);
    tensor.path = first->second->path;
    if (!isNew)
      continue;
    views[tensor.file].push_back(&tensor);
    repeats += std::max<int64_t>(count - extentOf(tensor), 0);
    if (repeats > kMaxRepeats)
      refuse("with '{}', its expanded tensors repeat more than the limit of {} elements",
             tensor.name, kMaxRepeats);
  }
  for (const auto& [file, sharers] : views) {
    if (sharers.size() > 1)
      checkDisjoint(sharers, zip.bytesOf(file));
  }
}

} // namespace

std::string pathOfKey(std::string key) {
  std::ranges::replace(key, '.', '/');
  return key;
}

std::vector<StoredTensor> listTensors(Zip& zip, const std::string& model, const Json& program) {
  std::vector<StoredTensor> tensors = parseList(zip, model, "weights");
  for (StoredTensor& tensor : tensors)
    tensor.isInStateDict = true;
  sortAsStateDict(tensors, member(program, "graph_module"));
  std::ranges::move(parseList(zip, model, "constants"), std::back_inserter(tensors));

  std::set<std::string_view> paths;
  for (const StoredTensor& tensor : tensors) {
    if (!paths.insert(tensor.path).second)
      refuse("two of its tensors would have the path '{}'", tensor.path);
  }
  findTies(tensors, zip);
  return tensors;
}

} // namespace ingot::pt2
