// A folder's tensors as Ingot's parameters.
#pragma once

#include "training/huggingface/shards.h"
#include "training/huggingface/weight_table.h"

#include <ingot/trainer.h>

namespace ingot::huggingface {

class FolderWeights {
public:
  /// Throws an InputError unless the folder's tensors are exactly those of `table`.
  FolderWeights(const std::filesystem::path& folder, const WeightTable& table);

  /// `Trainer::loadWeights`, on all ranks together.
  void load(Trainer::Impl& trainer, const WeightsOptions& options) const;

  /// By path.
  const std::map<std::string, Weight, std::less<>>& weights() const { return weights_; }
  /// A parameter's elements from `first` on, or all if it is transposed. Takes at most as much
  /// memory again as `values`.
  void read(const Weight& weight, int64_t first, std::span<float> values) const;

private:
  void take(const Weight& weight, ShardTensors& unused);
  /// False if the folder lacks the part's stack.
  bool takeFromStack(const Part& part, ShardTensors& unused);

  std::filesystem::path folder_;
  std::map<std::string, Weight, std::less<>> weights_;
  ShardTensors tensors_;
};

/// [rows, columns] -> [columns, rows]
void transpose(std::span<const float> from, int64_t rows, std::span<float> to);

} // namespace ingot::huggingface
