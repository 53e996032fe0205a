// A value that a loop's steps share, such as a weight, has a gradient from each step. Adding a thin
// product to the total in each step would read and write the whole total for little work, so the
// factors are stacked instead, and one deep product after the loop does the sum.
#pragma once

#include "ir/builder.h"

namespace ingot::ir {

/// The rows of `value` at all positions of the loop that `end` ends.
Term stack(Builder& b, Value end, Value value);
/// The row of `rows` at each position of `scan`.
Term unstack(Builder& b, Value scan, Value rows);

/// Those of a loop's `terms` that are better summed after it: thin products, the biases beside
/// them, and lookups' gradients.
llvm::DenseSet<Value> summedAfterwards(ArrayRef<Value> terms);
/// The sum of such a term over all positions, built before `place`.
Value sumAfterwards(Value term, Value end, Operation* place);

} // namespace ingot::ir
