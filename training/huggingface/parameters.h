// Whole parameters from the disk, without a program.
#pragma once

#include "training/checkpoint/source.h"
#include "training/huggingface/import.h"

#include <optional>

namespace ingot::pretrained {

class StoredParameters {
public:
  /// `path` is whatever `Trainer::loadWeights` takes.
  explicit StoredParameters(const std::filesystem::path& path);

  /// By path.
  const std::map<std::string, Shape, std::less<>>& shapes() const { return shapes_; }
  /// Plus `loraAlpha` / rank times the product of its adapter, if it has one.
  std::vector<float> readMerged(const std::string& path, double loraAlpha);
  /// The paths of A and B. Throws an InputError if only one is there, or they do not fit.
  std::optional<std::pair<std::string, std::string>> adapterOf(const std::string& path) const;

private:
  std::vector<float> read(const std::string& path);

  std::map<std::string, Shape, std::less<>> shapes_;
  /// One of the two.
  std::optional<FolderWeights> folder_;
  std::optional<checkpoint::Source> checkpoint_;
  std::map<std::string, checkpoint::Assignment> listed_;
};

} // namespace ingot::pretrained
