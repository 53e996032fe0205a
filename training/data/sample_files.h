#pragma once

#include "training/checkpoint/safetensors.h"
#include "training/data/conversions.h"
#include "training/data/watched_file.h"

#include <ingot/data.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Safetensors files as one list of samples, in the types of a program's inputs.
class SampleFiles {
public:
  /// Throws an InputError that names any tensor which is missing or does not fit its input.
  SampleFiles(const Files& files, std::vector<TensorInfo> inputs);

  const std::string& name() const { return name_; }
  /// Sorted by name.
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  /// The rows of each input.
  int64_t batch() const { return inputs_.front().shape.front(); }
  int64_t samples() const { return shards_.back().end; }
  bool hasSampleWeights() const;
  /// Throws an InputError if the "labels" are the "ids", and not the tokens that follow them.
  void checkLabelsAreNoCopy() const;

  /// Fills `row` with a sample of `inputs()[input]`.
  void read(size_t input, int64_t sample, std::span<std::byte> row) const;
  /// The checksum of all tensors that are read, as they were when the files were opened.
  uint64_t checksum() const { return checksum_; }
  /// See `sampledChecksum`.
  uint64_t sampledFingerprint(uint64_t seed) const;

private:
  struct Column {
    std::string type;
    uint64_t offset = 0;
    /// 0 for sample weights that the file lacks.
    uint64_t bytes = 0;
    Convert convert = nullptr;
  };
  struct Shard {
    std::filesystem::path path;
    std::unique_ptr<const WatchedFile> file;
    /// One for each input.
    std::vector<Column> columns;
    /// The range of this file's samples among all files' samples.
    int64_t begin = 0;
    int64_t end = 0;
  };

  void checkInputs() const;
  Shard open(const std::filesystem::path& path) const;
  void addToChecksum(const Shard& shard);
  void checkLabelsAreNoCopy(const Shard& shard) const;

  std::string name_;
  std::vector<TensorInfo> inputs_;
  std::vector<Shard> shards_;
  uint64_t checksum_ = 0;
};

} // namespace ingot
