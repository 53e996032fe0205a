#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <mlir/IR/Operation.h>

namespace ingot::ir {

/// Names the axes of an op's operands and results as an einsum does: axes with one name are one
/// axis, and have one size. A matmul is "mk,kn->mn", and k, which no result has, is summed.
struct DimensionRule {
  using Axes = llvm::SmallVector<int, 4>;

  /// An axis that corresponds to no other: one that is cut, joined, repeated or reshaped.
  static constexpr int kAlone = -1;

  /// One letter an axis, '.' for kAlone; `batch` more shared axes lead each term marked with '*'.
  static DimensionRule parse(llvm::StringRef einsum, int batch = 0);
  /// Axis i of every operand and result is the same axis.
  static DimensionRule elementwise(mlir::Operation* op);

  /// This rule, with `axis` of every operand and result set apart.
  DimensionRule except(int64_t axis) const;

  llvm::SmallVector<Axes> operands;
  llvm::SmallVector<Axes, 1> results;
};

/// Checks the ranks and sizes of a Primitive against its rule.
mlir::LogicalResult verifyDimensions(mlir::Operation* op);

} // namespace ingot::ir
