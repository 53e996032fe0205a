// What a model does to attention's scores before their softmax, as options of our `attention`.
#pragma once

#include "importer/calls/call.h"

#include <ingot/ops.h>

namespace ingot::importer {

struct ScoreChange {
  /// An addend, or with a `fill` a condition that is true where a score stays.
  Value operand;
  /// The scores' shape at this point, to which the operand broadcasts.
  Shape stage;
  std::optional<double> fill = {};
  bool isNegated = false;
};

struct Masks {
  /// `causal`, `window`, `mask` and `bias`.
  AttentionOptions options;
  /// Boolean [batch, heads, queries, 1], or no value: the queries whose scores are all replaced by
  /// one finite number. As zeros they give what PyTorch gives.
  Value blindQueries = {};
  /// Booleans that must be true as the step runs, since buffers were trusted as exported.
  std::vector<Tensor> assumptions = {};
};

/// The `changes` come in their order. Nothing if `attention` cannot give their exact result.
std::optional<Masks> masksOf(const Call& call, const std::vector<ScoreChange>& changes,
                             const Shape& scores, bool isCausal);

} // namespace ingot::importer
