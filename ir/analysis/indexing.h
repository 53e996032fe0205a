// Indexing analysis: which elements a kernel reads and writes. Fusion asks it what can share a
// kernel, the memory plan what can share a buffer, and code generation how to address each element.
#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// A tensor, and the element of it that each point of some space needs.
struct Access {
  Value value;
  Layout at;
  /// The space is not the kernel's but an operand's own: many points read each such element, as in
  /// a matmul's operands.
  bool foreign = false;
};

/// The axes over which a matmul reads its left operand, after those of the batch. Where that is a
/// reshape, perhaps transposed, they are those from before it: the windows [N, H, W, 3, 3, C] of an
/// image have an index map, which the matrix [N H W, 9 C] of a convolution has not.
struct LeftAxes {
  static LeftAxes of(MatmulOp op);
  /// From the batch and these axes into the operand.
  Layout layout(MatmulOp op) const;

  Dims rows;
  Dims depth;
};

/// What the op that defines `access.value` needs from its operands, in order, to compute those
/// elements. Nothing if it is a view that does not compose with `access.at`.
std::optional<SmallVector<Access, 3>> operandAccesses(const Access& access);

/// The values at which an expression stops, or else the value to store so that there is a result.
struct Indexing {
  SmallVector<Access> leaves;
  /// Set when a view does not compose: the operand of the nearest reshape on the way to it.
  Value obstacle;
  /// How far the analysis descended, in ops.
  int depth = 0;
};

/// Follows the op that defines `root.value` through all operands that are not leaves.
Indexing indexingOf(const Access& root, llvm::function_ref<bool(Value)> isLeaf);

/// Where a value with as many elements as `space`, or as it has lines along `axis`, lies in it.
/// If `axis` is the last of the space, the value may also reduce the axis before it: a row kernel
/// can sum the columns of each block of rows.
std::optional<Layout> placeIn(Value value, ArrayRef<int64_t> space, std::optional<int64_t> axis);

/// Where a value is stored: in the outermost concat that it is a piece of, or else in itself.
struct Storage {
  Value buffer;
  /// From the value's own shape into the buffer, counted from where the value begins.
  Layout layout;
};
Storage storageOf(Value value);

/// Whether `result` of a fusion may be written over the buffer of `operand` while the kernel runs.
bool mayOverwrite(mlir::OpResult result, Value operand);

/// Looks through reshapes, transposes, broadcasts and slices.
Value stripViews(Value value);

} // namespace ingot::ir
