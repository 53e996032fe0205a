#include "runtime/base/elements.h"
#include "runtime/base/json.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/executor/whole_tensor.h"
#include "training/checkpoint/source.h"
#include "training/pt2/archive.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/state_dict.h>

#include <algorithm>

namespace ingot {

namespace {

using Bytes = std::vector<std::byte>;
using pt2::Type;

/// An export is known by its first key, so that it replaces only another export.
constexpr OutputKind kStateDictOutput = {"state dict", R"({"__metadata__":{"exported_by":"ingot")",
                                         8};

/// The tensors of a module, wherever they are held.
struct Weights {
  /// With the types that `options` asks for.
  StateDict describe(const StateDictOptions& options) const {
    StateDict tensors = describeStateDict(metadata);
    if (options.dtype && *options.dtype != f32 && !isHalf(*options.dtype))
      refuse("a state dict's floats can be f32, bf16 or f16, not {}", toString(*options.dtype));
    for (ModuleTensor& tensor : tensors) {
      if (options.dtype && dtypeOf(pt2::typeNamed(tensor.type)) == f32)
        tensor.type = elementTypeOf(*options.dtype).torch;
    }
    return tensors;
  }

  Bytes elementsOf(const ModuleTensor& tensor) const {
    const Type type = pt2::typeNamed(tensor.type);
    if (elementCount(tensor.shape) == 0)
      return {};
    Bytes held = read(tensor, dtypeOf(type));
    if (type == Type::f32)
      return held;
    Bytes elements(elementCount(tensor.shape) * sizeOf(type));
    fromGraphType(type, held, elements, tensor.key);
    return elements;
  }

  StateDict whole(const StateDictOptions& options) const {
    StateDict tensors = describe(options);
    std::map<std::pair<std::string, std::string>, std::shared_ptr<void>> byPathAndType;
    for (ModuleTensor& tensor : tensors) {
      std::shared_ptr<void>& elements = byPathAndType[{tensor.path, tensor.type}];
      if (!elements) {
        const auto bytes = std::make_shared<Bytes>(elementsOf(tensor));
        // Even a tensor without elements has an address.
        bytes->reserve(1);
        elements = {bytes, bytes->data()};
      }
      tensor.elements = elements;
    }
    return tensors;
  }

  Metadata metadata;
  /// Gives all of a tensor's elements in its type in the graph.
  std::function<Bytes(const ModuleTensor&, DType)> read;
};

void checkHeld(const ModuleTensor& tensor, DType wanted, DType held, const Shape& shape) {
  if (shape != tensor.shape || held != wanted)
    refuse("'{}' is {} {} in the state dict, but is held as {} {}", tensor.key, tensor.type,
           toString(tensor.shape), toString(held), toString(shape));
}

Weights weightsOfArchive(const std::filesystem::path& file) {
  const auto archive = std::make_shared<pt2::Archive>(file);
  return {archive->stateDictMetadata(), [archive](const ModuleTensor& tensor, DType dtype) {
            const pt2::StoredTensor& stored = *archive->find(tensor.key);
            Bytes own(elementCount(stored.shape) * sizeOf(stored.type));
            archive->read(stored, 0, own);
            Bytes elements(elementCount(stored.shape) * elementSize(dtype));
            toGraphType(stored.type, own, elements, tensor.key);
            return elements;
          }};
}

Weights weightsOfCheckpoint(const std::filesystem::path& path, bool averaged) {
  using namespace checkpoint;
  const auto source = std::make_shared<Source>(Source::ofCheckpoint(locate(path)));
  return {source->manifest().info.programMetadata,
          [source, weights = source->weights(averaged)](const ModuleTensor& tensor, DType dtype) {
            const auto found = weights.find(tensor.path);
            if (found == weights.end())
              refuse("'{}' lacks '{}'", source->manifest().info.path.c_str(), tensor.path);
            const ListedTensor& listed = *found->second.tensor;
            checkHeld(tensor, dtype, isFloat(listed.dtype) ? f32 : listed.dtype, listed.shape);
            Bytes elements(elementCount(tensor.shape) * elementSize(dtype));
            source->readWhole(found->second, dtype, elements);
            return elements;
          }};
}

Weights weightsAt(const std::filesystem::path& path, bool averaged) {
  if (!isArchive(path))
    return weightsOfCheckpoint(path, averaged);
  if (averaged)
    checkpoint::refuseWithoutAverages(path);
  return weightsOfArchive(path);
}

} // namespace

StateDict describeStateDict(const Metadata& metadata) {
  const auto found = metadata.find(kStateDictKey);
  if (found == metadata.end())
    refuse("the model was not imported from PyTorch, and so has no state dict");
  StateDict tensors;
  try {
    for (const nlohmann::json& entry : parseJson(found->second)) {
      ModuleTensor tensor = {entry.at(0).get<std::string>(), entry.at(1).get<std::string>()};
      for (const nlohmann::json& size : entry.at(2))
        tensor.shape.push_back(size.is_number_integer() ? size.get<int64_t>() : -1);
      if (!bytesOfArray(tensor.shape, sizeOf(pt2::typeNamed(tensor.type))))
        refuse("'{}' has the shape {}", tensor.key, toString(tensor.shape));
      tensor.path = entry.size() > 3 ? entry[3].get<std::string>() : pt2::pathOfKey(tensor.key);
      tensors.push_back(std::move(tensor));
    }
  } catch (const std::exception& error) {
    refuse("the metadata '{}' is damaged: {}", kStateDictKey, error.what());
  }
  return tensors;
}

StateDict stateDictOf(Trainer& trainer, const StateDictOptions& options) {
  const Trainer::Impl& impl = Trainer::Impl::of(trainer);
  impl.needWeights();
  const Weights weights = {trainer.program().metadata(),
                           [&](const ModuleTensor& tensor, DType dtype) {
                             const format::State& state = impl.visibleState(tensor.path);
                             checkHeld(tensor, dtype, wholeType(state), wholeShape(state));
                             Bytes elements(elementCount(tensor.shape) * elementSize(dtype));
                             impl.executor.whole(state).read(0, elements);
                             return elements;
                           }};
  if (!options.averaged)
    return weights.whole(options);
  StateDict tensors;
  trainer.withAveragedWeights([&] { tensors = weights.whole(options); });
  return tensors;
}

StateDict stateDictOf(const std::filesystem::path& weights, const StateDictOptions& options) {
  return weightsAt(weights, options.averaged).whole(options);
}

uint64_t exportStateDict(const std::filesystem::path& weights, const std::filesystem::path& file,
                         const StateDictOptions& options) {
  const Weights source = weightsAt(weights, options.averaged);
  StateDict tensors = source.describe(options);
  // The widest elements first, so that each tensor is aligned, as PyTorch's reader needs.
  std::ranges::sort(tensors, {}, [](const ModuleTensor& tensor) {
    return std::pair(-static_cast<int>(sizeOf(pt2::typeNamed(tensor.type))), tensor.key);
  });
  std::vector<HeaderEntry> entries;
  for (const ModuleTensor& tensor : tensors) {
    const Type type = pt2::typeNamed(tensor.type);
    entries.push_back({tensor.key, safetensorsName(type), tensor.shape, sizeOf(type)});
  }
  Draft draft = draftOutput(file, kStateDictOutput);
  const std::string header =
      safetensorsHeader(entries, {{"exported_by", "ingot"}, {"format", "pt"}});
  draft.file().write(std::as_bytes(std::span(header)));
  for (const ModuleTensor& tensor : tensors)
    draft.file().write(source.elementsOf(tensor));
  const uint64_t bytes = draft.file().size();
  draft.publish();
  return bytes;
}

} // namespace ingot
