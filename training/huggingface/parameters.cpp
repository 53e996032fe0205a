#include "training/huggingface/parameters.h"

#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"

#include <ingot/adapters.h>

namespace ingot::huggingface {

StoredParameters::StoredParameters(FolderWeights folder) : folder_(std::move(folder)) {
  for (const auto& [name, weight] : folder_->weights())
    shapes_[name] = weight.shape();
}

StoredParameters::StoredParameters(const std::filesystem::path& path, bool averaged) {
  using checkpoint::Source;
  std::error_code ignored;
  checkpoint_ = std::filesystem::is_directory(path, ignored)
                    ? Source::ofCheckpoint(checkpoint::locate(path))
                    : Source::ofFile(path);
  std::vector<std::string> paths;
  std::vector<checkpoint::Assignment> parameters;
  for (const checkpoint::ListedFile& file : checkpoint_->manifest().files) {
    for (const checkpoint::ListedTensor& tensor : file.tensors) {
      if (tensor.kind != checkpoint::Kind::parameter)
        continue;
      shapes_[tensor.name] = tensor.shape;
      paths.push_back(tensor.name);
      parameters.push_back({&file, &tensor});
    }
  }
  if (averaged)
    checkpoint_->takeAverages(parameters);
  for (size_t i = 0; i < paths.size(); ++i)
    listed_[paths[i]] = parameters[i];
}

std::vector<float> StoredParameters::read(const std::string& path) {
  std::vector<float> values(elementCount(shapes_.at(path)));
  if (folder_) {
    folder_->read(folder_->weights().at(path), 0, values);
    return values;
  }
  const auto& [file, tensor, state] = listed_.at(path);
  std::vector<std::byte> buffer(checkpoint::kPieceBytes);
  for (uint64_t piece = 0; piece < tensor->pieces(); ++piece) {
    const std::span<const std::byte> bytes = checkpoint_->read(*file, *tensor, piece, buffer);
    const std::span to = std::span(values).subspan(tensor->startOfPiece(piece),
                                                   bytes.size() / elementSize(tensor->dtype));
    if (tensor->dtype == f32)
      std::ranges::copy(bytes, std::as_writable_bytes(to).begin());
    else
      convertElements(tensor->dtype, bytes, f32, std::as_writable_bytes(to));
  }
  return values;
}

std::optional<std::pair<std::string, std::string>>
StoredParameters::adapterOf(const std::string& path) const {
  const std::string layer = path.substr(0, path.rfind('/') + 1);
  const auto a = shapes_.find(layer + std::string(kAdapterA));
  const auto b = shapes_.find(layer + std::string(kAdapterB));
  if (path != layer + "weight" || (a == shapes_.end() && b == shapes_.end()))
    return std::nullopt;
  const Shape& shape = shapes_.at(path);
  if (a == shapes_.end() || b == shapes_.end() || shape.size() != 2 || a->second.size() != 2 ||
      a->second[1] != shape[1] || b->second != Shape{shape[0], a->second[0]})
    refuse("the adapter of '{}' does not fit it", path);
  return std::pair(a->first, b->first);
}

std::vector<float> StoredParameters::readMerged(const std::string& path, double loraAlpha) {
  std::vector<float> values = read(path);
  const auto adapter = adapterOf(path);
  if (!adapter)
    return values;
  const std::vector<float> a = read(adapter->first);
  const std::vector<float> b = read(adapter->second);
  const int64_t rank = shapes_.at(adapter->first)[0];
  const int64_t inputs = shapes_.at(path)[1];
  const auto scale = static_cast<float>(loraAlpha / static_cast<double>(rank));
  // The product is summed before it is added, since each of its terms is small beside the weight.
  std::vector<float> change;
  for (int64_t row = 0; row < shapes_.at(path)[0]; ++row) {
    change.assign(inputs, 0);
    for (int64_t k = 0; k < rank; ++k) {
      const float factor = b[(row * rank) + k];
      for (int64_t i = 0; i < inputs; ++i)
        change[i] += factor * a[(k * inputs) + i];
    }
    for (int64_t i = 0; i < inputs; ++i)
      values[(row * inputs) + i] += scale * change[i];
  }
  return values;
}

} // namespace ingot::huggingface
