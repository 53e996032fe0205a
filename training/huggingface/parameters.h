// Whole parameters from the disk, without a program.
#pragma once

#include "training/checkpoint/source.h"
#include "training/huggingface/import.h"

#include <optional>

namespace ingot::huggingface {

class StoredParameters {
public:
  explicit StoredParameters(FolderWeights folder);
  /// `path` is a checkpoint, a run's folder or a safetensors file.
  StoredParameters(const std::filesystem::path& path, bool averaged);

  /// By path.
  const std::map<std::string, Shape, std::less<>>& shapes() const { return shapes_; }
  /// The parameter plus `loraAlpha` / rank times the product of its adapter, if it has one.
  std::vector<float> readMerged(const std::string& path, double loraAlpha);
  /// The paths of A and B. Throws an InputError if only one is there, or they do not fit.
  std::optional<std::pair<std::string, std::string>> adapterOf(const std::string& path) const;

private:
  std::vector<float> read(const std::string& path);

  std::map<std::string, Shape, std::less<>> shapes_;
  /// Only one of these two is set.
  std::optional<FolderWeights> folder_;
  std::optional<checkpoint::Source> checkpoint_;
  std::map<std::string, checkpoint::Assignment> listed_;
};

} // namespace ingot::huggingface
