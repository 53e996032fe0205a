// A folder's tensors as Ingot's parameters.
#pragma once

#include "training/huggingface/family.h"
#include "training/huggingface/shards.h"

#include <ingot/trainer.h>

namespace ingot::pretrained {

class FolderWeights {
public:
  /// Throws an InputError unless the tensors are exactly those that config.json describes.
  explicit FolderWeights(const std::filesystem::path& folder);

  /// By path.
  const std::map<std::string, Weight, std::less<>>& weights() const { return weights_; }
  /// A parameter's elements from `first` on, or all if it is transposed. Takes at most as much
  /// memory again as `values`.
  void read(const Weight& weight, int64_t first, std::span<float> values) const;
  /// How many elements to read at a time: a mebibyte's worth, or all of a transposed matrix.
  static int64_t pieceOf(const Weight& weight);

private:
  void take(const Weight& weight, ShardTensors& unused);

  std::map<std::string, Weight, std::less<>> weights_;
  ShardTensors tensors_;
};

/// `Trainer::loadWeights` for a folder.
void loadFolder(Trainer::Impl& trainer, const std::filesystem::path& folder,
                const WeightsOptions& options);

/// [rows, columns] -> [columns, rows]
void transpose(std::span<const float> from, int64_t rows, std::span<float> to);

} // namespace ingot::pretrained
