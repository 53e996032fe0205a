#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// On a parameter: how tensor parallelism splits it. The fields are those of `ingot::TensorSplit`.
struct SplitHint {
  static std::optional<SplitHint> of(StateOp state);
  void storeIn(StateOp state) const;

  bool operator==(const SplitHint&) const = default;

  int64_t axis = 0;
  Dims segments;
  int64_t headSize = 1;
  bool padded = false;
};

} // namespace ingot::ir
