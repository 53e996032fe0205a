// Whole parameters from the disk, without a program.
#pragma once

#include "training/checkpoint/source.h"
#include "training/huggingface/import.h"
#include "training/huggingface/peft_folder.h"

#include <optional>

namespace ingot::huggingface {

class StoredParameters {
public:
  StoredParameters(FolderWeights folder, std::optional<PeftFolder> adapter);
  /// `path` is a checkpoint, a run's folder or a safetensors file.
  StoredParameters(const std::filesystem::path& path, bool averaged);

  /// By path.
  const std::map<std::string, Shape, std::less<>>& shapes() const { return shapes_; }
  std::vector<float> read(const std::string& path);

private:
  std::map<std::string, Shape, std::less<>> shapes_;
  std::optional<PeftFolder> adapter_;
  /// Only one of these two is set.
  std::optional<FolderWeights> folder_;
  std::optional<checkpoint::Source> checkpoint_;
  std::map<std::string, checkpoint::Assignment> listed_;
};

} // namespace ingot::huggingface
