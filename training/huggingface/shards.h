// The safetensors files of a folder: one, or several with an index.
#pragma once

#include "training/checkpoint/safetensors.h"

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

namespace ingot::huggingface {

inline constexpr const char* kConfigName = "config.json";
inline constexpr const char* kWeightsName = "model.safetensors";
inline constexpr const char* kIndexName = "model.safetensors.index.json";

/// A broken link counts, so that reading the link reports the cause.
bool isThere(const std::filesystem::path& path);

struct ShardTensor {
  /// Converts the elements from `first` on.
  void read(int64_t first, std::span<float> values) const;

  std::shared_ptr<const Safetensors> file;
  const StoredTensor* stored = nullptr;
  /// The elements to pass over, for a matrix that is only a part of the stored tensor.
  int64_t offset = 0;
};

using ShardTensors = std::map<std::string, ShardTensor, std::less<>>;

/// Throws an InputError unless the tensor has this shape, and a type that `ShardTensor` reads.
void checkTensor(const std::string& name, const Shape& shape, const StoredTensor& stored);

/// These two read only the headers.
ShardTensors openTensorFile(const std::filesystem::path& path);
ShardTensors openShards(const std::filesystem::path& folder);

} // namespace ingot::huggingface
