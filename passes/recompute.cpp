// Gives the backward ops of each recompute region their own copies of the region's forward ops,
// just before the first use, so the originals' buffers are free as soon as the forward pass is done
// with them. Every rounding is already explicit and random numbers have no state, so the copies
// give the same bits.
//
//   %h = ingot.exp %x {recompute = 0}           %h = ingot.exp %x
//   ...                                    =>   ...
//   ingot.mul %g, %h {backward, recompute = 0}  ingot.mul %g, (ingot.exp %x {backward})

#include "ir/copier.h"
#include "passes/ordering.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

void recomputeRegion(mlir::Attribute region, ArrayRef<Operation*> backwardOps) {
  struct MarkAsBackward : mlir::OpBuilder::Listener {
    void notifyOperationInserted(Operation* op,
                                 mlir::OpBuilder::InsertPoint /*previous*/) override {
      op->setDiscardableAttr(kBackward, mlir::UnitAttr::get(op->getContext()));
    }
  } listener;
  mlir::OpBuilder b(region.getContext(), &listener);
  Copier copier(b);
  copier.leaf = [&](Value value) {
    Operation* op = value.getDefiningOp();
    const bool inside = op && op->getAttr(kRecompute) == region && !op->hasAttr(kBackward);
    return inside ? Value() : value;
  };
  for (Operation* op : backwardOps) {
    b.setInsertionPoint(op);
    for (mlir::OpOperand& use : op->getOpOperands())
      use.set(copier.copy(use.get()));
  }
}

} // namespace

void recompute(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>()) {
    llvm::MapVector<mlir::Attribute, SmallVector<Operation*>> regions;
    for (Operation& op : entry.front())
      if (op.hasAttr(kBackward) && op.hasAttr(kRecompute))
        regions[op.getAttr(kRecompute)].push_back(&op);
    for (const auto& [region, backwardOps] : regions)
      recomputeRegion(region, backwardOps);
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
