// Losses beyond those of <ingot/losses.h>, whose rules for means and `weights` hold here too. A
// target of weight zero may hold anything, NaN included.
#pragma once

#include <ingot/losses.h>

namespace ingot {

enum class LossReduction : uint8_t {
  /// Over the targets of the whole step.
  mean,
  /// Over the micro-batch.
  sum,
  /// Each target's loss, times its weight.
  none,
};

struct LossOptions {
  Tensor weights = {};
  LossReduction reduction = LossReduction::mean;
};

// In these, predictions and targets have one shape, and each element is a target.

/// The absolute difference.
Tensor l1Loss(const Tensor& predictions, const Tensor& targets, const LossOptions& options = {},
              Here here = Here::current());

struct HuberOptions {
  double delta = 1;
  Tensor weights = {};
  LossReduction reduction = LossReduction::mean;
};

/// Half the squared difference up to `delta`, and linear beyond.
Tensor huberLoss(const Tensor& predictions, const Tensor& targets, const HuberOptions& options = {},
                 Here here = Here::current());

/// Of probabilities. Its logarithms stop at -100, as PyTorch's do.
Tensor binaryCrossEntropy(const Tensor& probabilities, const Tensor& targets,
                          const LossOptions& options = {}, Here here = Here::current());

struct BinaryLogitsOptions {
  /// Multiplies the term of the positive targets, and broadcasts against them.
  Tensor positiveWeight = {};
  Tensor weights = {};
  LossReduction reduction = LossReduction::mean;
};

/// The binary cross-entropy of sigmoid(logits), accurate for any logit.
Tensor binaryCrossEntropyWithLogits(const Tensor& logits, const Tensor& targets,
                                    const BinaryLogitsOptions& options = {},
                                    Here here = Here::current());

// In these, each row of the last axis is a target.

/// `crossEntropy` of what is a log-softmax already.
Tensor nllLoss(const Tensor& logProbabilities, const Tensor& labels,
               const CrossEntropyOptions& options = {}, Here here = Here::current());

struct KlOptions {
  /// Whether the targets are logarithms too.
  bool logTargets = false;
  Tensor weights = {};
  LossReduction reduction = LossReduction::mean;
};

/// sum(p (log p - log q)) for `logPredictions` log q and `targets` p, both [..., classes]. A class
/// with p = 0 adds nothing. For a matrix the mean is PyTorch's "batchmean".
Tensor klDivergence(const Tensor& logPredictions, const Tensor& targets,
                    const KlOptions& options = {}, Here here = Here::current());

struct CosineLossOptions {
  double margin = 0;
  Tensor weights = {};
  LossReduction reduction = LossReduction::mean;
};

/// For a and b [..., width]: 1 - cos where the boolean `similar` [...] holds, and else
/// max(0, cos - margin).
Tensor cosineEmbeddingLoss(const Tensor& a, const Tensor& b, const Tensor& similar,
                           const CosineLossOptions& options = {}, Here here = Here::current());

} // namespace ingot
