// A library's matmul has one epilogue: it can add its f32 result to another tensor. Fusion and the
// back end both ask here which values have that form, so the two cannot disagree.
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

/// The product and the addend of `value`, outside a fusion or inside one, if it is such a sum and
/// nothing else needs the product. Of two products, the earlier is the addend.
std::optional<ProductSum> productSumOf(Value value);

} // namespace ingot::ir
