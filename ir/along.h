// The ops of ods/along.td.
#pragma once

#include "ir/builder.h"

#define GET_OP_CLASSES
#include "ir/ods/along.h.inc"

namespace ingot::ir {

/// What leaves any element as it is. For `replace` there is none, and it is 0.
double identityOf(Combiner combiner, Type element);

/// These three build the op without a check of its indices.
Term gatherAlong(Builder& b, Value table, Value indices, int64_t axis);
Term scatterAlong(Builder& b, Combiner combiner, Value base, Value indices, Value updates,
                  int64_t axis);
Term cumulate(Builder& b, Combiner combiner, Value x, int64_t axis, bool reverse = false,
              Value decay = {});

/// Where each running extreme of f32 or i32 `x` was last met, given those `extremes`.
Term positionsOfExtremes(Builder& b, Value x, Value extremes, int64_t axis, bool reverse = false);

} // namespace ingot::ir
