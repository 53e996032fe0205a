#include "training/huggingface/parameters.h"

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
  listed_ = checkpoint_->weights(averaged);
  for (const auto& [name, listed] : listed_) {
    if (listed.tensor->kind != checkpoint::Kind::state)
      shapes_[name] = listed.tensor->shape;
  }
}

std::vector<float> StoredParameters::read(const std::string& path) {
  if (adapter_ && isAdapter(path))
    return adapter_->read(path);
  std::vector<float> values(elementCount(shapes_.at(path)));
  if (folder_)
    folder_->read(folder_->weights().at(path), 0, values);
  else
    checkpoint_->readWhole(listed_.at(path), f32, std::as_writable_bytes(std::span(values)));
  return values;
}

} // namespace ingot::huggingface
