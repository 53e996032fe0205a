// Every pass. Each is described at the top of its file, and pipeline.cpp puts them in order. A pass
// fails by emitting an error.
#pragma once

#include "ir/builder.h"
#include "ir/module.h"
#include "ir/scans.h"
#include "ir/target.h"

namespace ingot::passes {

using namespace ingot::ir;

/// Takes a module through the rest of the pipeline, and gives all the bytes that its program would
/// need on the device. If a pass fails it gives 0.
using Trial = std::function<int64_t(mlir::ModuleOp)>;

void alignSteps(mlir::ModuleOp module);
void autodiff(mlir::ModuleOp module);
void checkIndices(mlir::ModuleOp module);
void choosePlan(mlir::ModuleOp module, const Trial& trial);
void contextParallel(mlir::ModuleOp module);
void countTargets(mlir::ModuleOp module);
void cutStages(mlir::ModuleOp module);
void dataParallel(mlir::ModuleOp module);
void deferTiedGradient(mlir::ModuleOp module);
void dropoutMasks(mlir::ModuleOp module);
void expandConvolution(mlir::ModuleOp module);
void expandLoss(mlir::ModuleOp module);
void expertParallel(mlir::ModuleOp module);
void formFma(mlir::ModuleOp module);
void frozenWeights(mlir::ModuleOp module);
void fusion(mlir::ModuleOp module);
void guardUpdate(mlir::ModuleOp module);
void libraryAttention(mlir::ModuleOp module);
void lossScaling(mlir::ModuleOp module);
void markLinear(mlir::ModuleOp module);
void markResiduals(mlir::ModuleOp module);
void memoryPlan(mlir::ModuleOp module);
void mergeLoss(mlir::ModuleOp module);
void offload(mlir::ModuleOp module);
void offloadActivations(mlir::ModuleOp module);
void packWeights(mlir::ModuleOp module);
void precision(mlir::ModuleOp module);
void quantize(mlir::ModuleOp module);
void recognizeLoss(mlir::ModuleOp module);
void recompute(mlir::ModuleOp module);
void recomputeRegions(mlir::ModuleOp module);
void schedule(mlir::ModuleOp module);
void segmentScans(mlir::ModuleOp module);
void simplify(mlir::ModuleOp module);
void sortRows(mlir::ModuleOp module);
void sparseRows(mlir::ModuleOp module);
void splitReductions(mlir::ModuleOp module);
void splitStages(mlir::ModuleOp module);
void tensorParallel(mlir::ModuleOp module);
void weightCopies(mlir::ModuleOp module);

/// The scalar that a step's backward pass starts from: the dynamic loss scale, or else 1.
Term readLossScale(Builder& b, mlir::ModuleOp module, Symbols& symbols, llvm::StringRef step);

/// Whether the step's micro-batches met a bad index, as a boolean scalar; null if the host knows.
Value readFault(Builder& b, Symbols& symbols, llvm::StringRef step);

/// The ops of one type in all entry points, in order: a list that survives changes to the IR.
template <class Op> SmallVector<Op> collect(mlir::ModuleOp module) {
  SmallVector<Op> ops;
  for (Function entry : module.getOps<Function>())
    llvm::append_range(ops, entry.getOps<Op>());
  return ops;
}

} // namespace ingot::passes
