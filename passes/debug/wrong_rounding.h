// Holds the passes that decide what rounds against the table in docs/precision.md. The interpreter
// cannot do that: it runs whatever they left. So that a mistake of theirs is not repeated here,
// these checks use neither their code nor the ops' precision rules, and name the ops themselves.
#pragma once

#include "ir/convolution.h"
#include "ir/module.h"

namespace ingot::passes {

/// Emits an error, at its source line, for the first sum that mark-residuals took for a residual
/// sum and that is none, or the reverse.
mlir::LogicalResult findWrongResidual(mlir::ModuleOp before, mlir::ModuleOp after);

/// The same for the first value that an op reads rounded after the precision pass and should read
/// in fp32, or the reverse.
mlir::LogicalResult findWrongRounding(mlir::ModuleOp before, mlir::ModuleOp after);

/// Whichever of the two applies to `pass`, if any.
inline mlir::LogicalResult checkAgainstPrecisionTable(llvm::StringRef pass, mlir::ModuleOp before,
                                                      mlir::ModuleOp after) {
  if (pass == "mark-residuals")
    return findWrongResidual(before, after);
  return pass == "precision" ? findWrongRounding(before, after) : mlir::success();
}

/// The table's "matmul, convolution and attention", forward or backward.
inline bool isProduct(mlir::Operation* op) {
  return mlir::isa_and_nonnull<ir::MatmulOp, ir::ConvolutionOp, ir::TransposedConvolutionOp,
                               ir::FilterGradientOp, ir::AttentionOp, ir::AttentionGradOp,
                               ir::LinearCrossEntropyOp, ir::LinearCrossEntropyGradOp>(op);
}

/// Whether the op only rearranges elements.
inline bool movesData(mlir::Operation* op) {
  return mlir::isa_and_nonnull<ir::View, ir::ConcatOp>(op);
}

} // namespace ingot::passes
