#include "training/huggingface/parameters.h"

#include "runtime/base/elements.h"

#include <ingot/adapters.h>

namespace ingot::huggingface {

StoredParameters::StoredParameters(FolderWeights folder, std::optional<PeftFolder> adapter)
    : adapter_(std::move(adapter)), folder_(std::move(folder)) {
  if (adapter_)
    shapes_ = adapter_->shapes();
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
  if (adapter_ && isAdapter(path))
    return adapter_->read(path);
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

} // namespace ingot::huggingface
