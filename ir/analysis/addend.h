// The one thing that a library's matmul can do to its f32 result: add it to another tensor. Fusion
// asks what has that form, and so does the back end, so the two cannot disagree.
#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// `product + addend`, of which both are whole tensors.
struct ProductSum {
  MatmulOp product;
  Value addend;
  /// The first micro-batch takes the product alone, as in a lowered `ingot.accumulate`.
  bool accumulates = false;
};

/// What `value` is, outside a fusion or inside one, if it has that form and nothing else needs the
/// product. Of two products, the earlier is the addend.
std::optional<ProductSum> productSumOf(Value value);

} // namespace ingot::ir
