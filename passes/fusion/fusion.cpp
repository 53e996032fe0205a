// Groups ops into kernels: fusion/roots.h chooses the values that are computed only once, and
// fusion/groups.h chooses which of them share a kernel.
//
// Needs primitives only, and reductions of one axis. Afterwards an entry point holds nothing but
// fusions, collectives, transfers, concats, reads, writes, tables of constants and the ops of
// loops. Views are index maps inside fusions. Each value that is written, returned or concatenated
// is a result made for that one use.
//
//   %y = ingot.matmul %x, %w          %y, %h = ingot.fusion matmul [8, 64] (%x, %w) {
//   %h = ingot.tanh %y           =>     ...
//                                     }

#include "ir/memory_space.h"
#include "ir/transforms/copier.h"
#include "ir/transforms/ordering.h"
#include "passes/fusion/fp8_layout.h"
#include "passes/fusion/groups.h"
#include "passes/fusion/placed_values.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

bool isFusible(Operation& op) {
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  if (reduce && (reduce.getAxes().size() != 1 || countOf(reduce) == countOf(reduce.getX()))) {
    op.emitOpError("needs split-reductions before fusion");
    return false;
  }
  if (mlir::isa<StopGradientOp, BoundaryOp, StepMeanOp, CustomDerivativeOp, CrossEntropyOp,
                LinearCrossEntropyOp, LinearCrossEntropyGradOp, BlockSumsOp, FusionOp>(op)) {
    op.emitOpError("must be gone before fusion");
    return false;
  }
  return true;
}

FusionOp outline(const Group& group, const Roots& roots) {
  auto body = std::make_unique<mlir::Block>();
  const Value first = group.roots.front();
  mlir::OpBuilder b(first.getContext());
  b.setInsertionPointToEnd(body.get());

  SmallVector<Value> inputs;
  auto isInput = [&](Value value) {
    return roots.isLeaf(value) && !llvm::is_contained(group.roots, value);
  };
  Copier copier(b);
  copier.standIn = [&](Value value) {
    auto copy = value.getDefiningOp<CopyOp>();
    return copy && !isInput(value) && !isInput(copy.getX()) ? copy.getX() : Value();
  };
  copier.leaf = [&](Value value) -> Value {
    if (!isInput(value))
      return {};
    inputs.push_back(value);
    return body->addArgument(value.getType(), value.getLoc());
  };
  const auto outputs =
      llvm::map_to_vector(group.outputs, [&](Value output) { return copier.copy(output); });
  YieldOp::create(b, first.getLoc(), outputs);
  for (Operation& op : *body)
    op.removeDiscardableAttr(kHost);

  b.setInsertionPoint(first.getDefiningOp());
  auto fusion =
      FusionOp::create(b, first.getLoc(), mlir::ValueRange(outputs).getTypes(), group.kind, inputs,
                       group.space, group.axis ? b.getI64IntegerAttr(*group.axis) : nullptr);
  fusion.getRegion().push_back(body.release());
  setPlace(fusion, placeOf(first));
  return fusion;
}

void fuse(Function entry, const Target& target, bool enabled) {
  if (!target.fusesIntoMatmul)
    layOutFp8Operands(entry);
  copyPlacedValues(entry, target, enabled);
  const Scans scans(entry.front());
  scans.arrange(entry.front());
  const Roots roots(entry, scans, target, enabled);
  const std::vector<Group> groups = groupRoots(entry, scans, roots, target, enabled);

  const auto fusions =
      llvm::map_to_vector(groups, [&](const Group& group) { return outline(group, roots); });
  for (auto [group, fusion] : llvm::zip(groups, fusions))
    for (auto [output, result] : llvm::zip(group.outputs, FusionOp(fusion).getResults()))
      Value(output).replaceAllUsesWith(result);
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(entry.front())))
    if (mlir::isa<Primitive>(op) && !Roots::isBuffer(op.getResult(0)))
      op.erase();
  // A fusion stands where its first root did, and may read what later ones make.
  sortByDependence(entry.front());
}

} // namespace

void fusion(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>())
    if (llvm::all_of(entry.front(), isFusible))
      fuse(entry, Target::of(module), kOptions.of(module).getFusion());
}

} // namespace ingot::passes
