// Checks the passes that decide what rounds against the table in docs/precision.md. The interpreter
// cannot do that, since it runs whatever IR those passes left. So as not to repeat a mistake of
// theirs, these checks use neither the passes' code nor the ops' precision rules, and list the ops
// by name.
#pragma once

#include "ir/convolution.h"
#include "ir/module.h"

namespace ingot::passes {

/// Emits an error, at its source line, for the first sum that mark-residuals wrongly took for a
/// residual sum, or wrongly left out.
mlir::LogicalResult findWrongResidual(mlir::ModuleOp before, mlir::ModuleOp after);

/// Emits an error for the first value that an op reads rounded after the precision pass and should
/// read in fp32, or the reverse.
mlir::LogicalResult findWrongRounding(mlir::ModuleOp before, mlir::ModuleOp after);

/// Runs the check that applies to `pass`, if there is one.
inline mlir::LogicalResult checkAgainstPrecisionTable(llvm::StringRef pass, mlir::ModuleOp before,
                                                      mlir::ModuleOp after) {
  if (pass == "mark-residuals")
    return findWrongResidual(before, after);
  return pass == "precision" ? findWrongRounding(before, after) : mlir::success();
}

/// The table's "matmul, convolution and attention", forward or backward.
inline bool isProduct(mlir::Operation* op) {
  return mlir::isa_and_nonnull<ir::MatmulOp, ir::GroupedMatmulOp, ir::GroupedOuterOp,
                               ir::ConvolutionOp, ir::TransposedConvolutionOp, ir::FilterGradientOp,
                               ir::AttentionOp, ir::AttentionGradOp, ir::LinearCrossEntropyOp,
                               ir::LinearCrossEntropyGradOp>(op);
}

/// Whether the op only rearranges elements.
inline bool movesData(mlir::Operation* op) {
  return mlir::isa_and_nonnull<ir::View, ir::ConcatOp, ir::UpdateSliceOp, ir::UnstackOp,
                               ir::StackOp>(op);
}

} // namespace ingot::passes
