#pragma once

#include "ir/builder.h"

namespace ingot::ir {

/// The results of `op` from matmuls and elementwise ops, which hold the scores whole. They depend
/// on q, k, v, the bias and dOut alone, so their derivative is the op's.
SmallVector<Value> plainGradients(Builder& b, AttentionGradOp op);

} // namespace ingot::ir
