// Losses. Each is a mean over the targets of a whole step, however they fall into micro-batches.
//
// `weights` are f32, or a boolean mask, over the leading axes: [batch] weighs whole samples. A
// weight of zero takes a target out of the mean, even if its loss is infinite or NaN. That is how a
// last partial batch is padded.
#pragma once

#include <ingot/ops.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot {

/// sum(weights * losses) / sum(weights): makes a loss from your own per-target `losses`.
Tensor weightedMean(const Tensor& losses, const Tensor& weights, Here here = Here::current());

struct CrossEntropyOptions {
  /// Targets with this label do not count.
  int32_t ignored = kIgnoredLabel;
  Tensor weights = {};
  /// The share of each target that is spread evenly over all classes. Above 0, the logits are
  /// stored whole.
  double labelSmoothing = 0;
  /// f32 [classes]: PyTorch's `weight`. The mean is over the labels' weights.
  Tensor classWeights = {};
};

/// The mean of -log softmax(logits)[label], for `logits` [..., classes] and i32 `labels` [...].
Tensor crossEntropy(const Tensor& logits, const Tensor& labels,
                    const CrossEntropyOptions& options = {}, Here here = Here::current());

struct MseOptions {
  /// A target of weight zero may hold anything, NaN included.
  Tensor weights = {};
};

/// The mean squared difference of two tensors of one shape.
Tensor mse(const Tensor& predictions, const Tensor& targets, const MseOptions& options = {},
           Here here = Here::current());

} // namespace ingot
