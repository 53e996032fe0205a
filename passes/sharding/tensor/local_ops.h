// One rank's copy of an op.
#pragma once

#include "passes/sharding/tensor/parts.h"
#include "passes/sharding/tensor/schemes.h"

namespace ingot::passes::tensor {

/// The rank that runs the IR.
struct Rank {
  Parts parts(Builder& b, const Placement& placement) const {
    return {b, group, position, placement};
  }

  RankGroup group;
  /// In the group: an i32 scalar.
  Value position;
};

/// Builds `op` on `operands`, which are placed as `scheme` takes them. For a partial scheme that is
/// this rank's term, unrounded and without a matmul's bias; the operands' padding must be neutral.
SmallVector<Value> buildLocal(Builder& b, const Rank& rank, Operation* op, const Scheme& scheme,
                              ArrayRef<Value> operands);

/// How the terms of a partial op combine, and the number that adds nothing to them.
Reducer reducerOf(Operation* op);
double neutralOf(Operation* op);

/// The result of a partial op, placed as `placement`, from this rank's term. `bias` is null or has
/// been cut to match.
Value complete(Builder& b, const Rank& rank, Operation* op, Value term, const Placement& placement,
               Value bias);

} // namespace ingot::passes::tensor
