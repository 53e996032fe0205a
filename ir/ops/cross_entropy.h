#pragma once

#include "ir/builder.h"

namespace ingot::ir {

/// Cross-entropy spelled out in primitives, which fuse into one pass over each row of logits.
class CrossEntropy {
public:
  /// `logits` is f32 [M, V] and `labels` is [M]. The last `padding` columns are no classes: they
  /// get no probability and no gradient.
  CrossEntropy(Builder& b, Value logits, Value labels, int32_t ignored, int64_t padding = 0);

  /// [M]
  Term loss() const;
  /// [M, V], from the loss's gradient [M].
  Term dLogits(Value dLoss) const;
  /// Scalars: the rows whose label counts, and those of them whose label has the greatest logit. Of
  /// equal logits the first wins, as in an argmax.
  Term targets() const;
  Term hits() const;

private:
  Builder& b_;
  Value shifted_;  // [M, V]: the logits less their row's greatest.
  Value powers_;   // [M, V]: exp(shifted).
  Value total_;    // [M, 1]: the sum of the powers.
  Value labels_;   // [M, 1]
  Value isLabel_;  // [M, V]
  Value isTarget_; // [M, 1]: the label counts.
};

} // namespace ingot::ir
