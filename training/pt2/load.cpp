#include "training/pt2/load.h"

#include "runtime/base/refuse.h"
#include "training/checkpoint/match.h"
#include "training/pt2/archive.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/state_dict.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace ingot::pt2 {

namespace {

using checkpoint::Kind;
using checkpoint::Source;

/// A tensor of an archive, of a safetensors file or in memory.
struct Given {
  std::string key;
  Type type;
  Shape shape;
  /// Fills the bytes with elements of `type`, from a row-major position on.
  std::function<void(int64_t first, std::span<std::byte>)> read;
  /// Where it goes if the program's state dict lacks the key. Equal for tensors known to be equal.
  std::string path = pathOfKey(key);
  /// A constant, which only a program that updates it has a state for.
  bool isOptional = false;

  void readConverted(int64_t first, std::span<std::byte> bytes) const {
    if (type == Type::f32)
      return read(first, bytes);
    std::vector<std::byte> stored(bytes.size() / elementSize(dtypeOf(type)) * sizeOf(type));
    read(first, stored);
    toGraphType(type, stored, bytes, key);
  }
};

bool areEqual(const Given& a, const Given& b) {
  if (a.shape != b.shape || dtypeOf(a.type) != dtypeOf(b.type))
    return false;
  std::vector<std::byte> ofA(elementCount(a.shape) * elementSize(dtypeOf(a.type)));
  std::vector<std::byte> ofB(ofA.size());
  a.readConverted(0, ofA);
  b.readConverted(0, ofB);
  return ofA == ofB;
}

using ByPath = std::map<std::string, const Given*>;

ByPath assignPaths(const std::vector<Given>& tensors, const Metadata& program,
                   const WeightsOptions& options) {
  const bool isImported = program.contains(kStateDictKey);
  const StateDict wanted = isImported ? describeStateDict(program) : StateDict();
  std::map<std::string, std::string> paths;
  for (const ModuleTensor& tensor : wanted)
    paths[tensor.key] = paths[tensor.path] = tensor.path;

  ByPath byPath;
  for (const Given& tensor : tensors) {
    const auto known = paths.find(tensor.key);
    if (isImported && known == paths.end() && !tensor.isOptional && !options.allowUnused)
      refuse("the module's state dict has no key '{}'", tensor.key);
    if (elementCount(tensor.shape) == 0)
      continue;
    const Given& first =
        *byPath.emplace(known == paths.end() ? tensor.path : known->second, &tensor).first->second;
    if (first.path != tensor.path && !areEqual(first, tensor))
      refuse("'{}' and '{}' are tied in the module, but differ", first.key, tensor.key);
  }
  for (const ModuleTensor& tensor : wanted) {
    if (elementCount(tensor.shape) > 0 && !byPath.contains(tensor.path) && !options.allowMissing)
      refuse("it lacks '{}', {}", tensor.key, toString(tensor.shape));
  }
  return byPath;
}

/// `list` runs on all ranks together, and what its tensors read from must outlive the call.
void load(Trainer::Impl& trainer, const std::filesystem::path& name, const WeightsOptions& options,
          const std::function<std::vector<Given>()>& list) {
  std::vector<Given> tensors;
  ByPath byPath;
  std::optional<Source> source;
  std::vector<checkpoint::Assignment> assignments;
  trainer.executor.world().together([&] {
    if (options.averaged)
      checkpoint::refuseWithoutAverages(name);
    tensors = list();
    try {
      byPath = assignPaths(tensors, trainer.program.metadata(), options);
    } catch (const InputError& error) {
      refuse("'{}' does not fit the program: {}", name.c_str(), error.what());
    }
    std::vector<checkpoint::ListedTensor> listed;
    for (const auto& [path, tensor] : byPath)
      listed.push_back({{path, dtypeOf(tensor->type), tensor->shape},
                        tensor->isOptional ? Kind::state : Kind::parameter});
    source = Source::ofReader(name, std::move(listed),
                              [&](const std::string& path, int64_t first, std::span<std::byte> to) {
                                byPath.at(path)->readConverted(first, to);
                              });
    assignments = matchWeights(*source, trainer.program, options);
  });
  source->assign(assignments, trainer.executor);
  for (const checkpoint::Assignment& assignment : assignments)
    trainer.markAsGiven(*assignment.state);
}

std::vector<Given> tensorsOf(const Archive& archive) {
  std::vector<Given> tensors;
  for (const StoredTensor& tensor : archive.tensors())
    tensors.push_back({tensor.name, tensor.type, tensor.shape,
                       std::bind_front(&Archive::read, &archive, std::cref(tensor)), tensor.path,
                       !tensor.isInStateDict});
  return tensors;
}

Type typeOf(const std::string& key, const std::string& type) {
  try {
    return typeNamed(type);
  } catch (const InputError& error) {
    refuse("the tensor '{}': {}", key, error.what());
  }
}

std::vector<Given> tensorsOf(const Safetensors& file) {
  std::vector<Given> tensors;
  for (const auto& entry : file.tensors()) {
    const Type type = typeOf(entry.first, entry.second.type);
    tensors.push_back({entry.first, type, entry.second.shape,
                       [&file, &entry, type](int64_t first, std::span<std::byte> bytes) {
                         file.read(entry.second, first * sizeOf(type), bytes);
                       }});
  }
  return tensors;
}

std::vector<Given> tensorsOf(const StateDict& dict) {
  std::vector<Given> tensors;
  std::set<std::string_view> keys;
  for (const ModuleTensor& tensor : dict) {
    const Type type = typeOf(tensor.key, tensor.type);
    if (!bytesOfArray(tensor.shape, sizeOf(type)) ||
        (!tensor.elements && elementCount(tensor.shape) > 0))
      refuse("the tensor '{}', {}, has no elements", tensor.key, toString(tensor.shape));
    if (!keys.insert(tensor.key).second)
      refuse("the state dict has the key '{}' twice", tensor.key);
    const auto* elements = static_cast<const std::byte*>(tensor.elements.get());
    tensors.push_back({tensor.key, type, tensor.shape,
                       [elements, type](int64_t first, std::span<std::byte> bytes) {
                         std::memcpy(bytes.data(), elements + (first * sizeOf(type)), bytes.size());
                       }});
  }
  return tensors;
}

} // namespace

void loadModuleWeights(Trainer::Impl& trainer, const std::filesystem::path& file,
                       const WeightsOptions& options) {
  std::optional<Archive> archive;
  std::optional<Safetensors> safetensors;
  load(trainer, file, options, [&] {
    return isArchive(file) ? tensorsOf(archive.emplace(file))
                           : tensorsOf(safetensors.emplace(file));
  });
}

} // namespace ingot::pt2

namespace ingot {

void loadStateDict(Trainer& trainer, const StateDict& tensors, const WeightsOptions& options) {
  Trainer::Impl& impl = Trainer::Impl::of(trainer);
  impl.needOwnWeights("load");
  ++impl.revision;
  pt2::load(impl, "state_dict", options, [&] { return pt2::tensorsOf(tensors); });
}

} // namespace ingot
