// Gradient checkpointing: gives the backward pass its own copies of the forward ops that the plan
// has marked, each just before its first use, so the originals' buffers are free as soon as the
// forward pass is done with them. Every rounding is already explicit and random numbers have no
// state, so the copies give the same bits. Any op without effects may be marked, a collective too.
// No mark is left.
//
//   %h = ingot.exp %x {rerun}         %h = ingot.exp %x
//   ...                          =>   ...
//   ingot.mul %g, %h {backward}       ingot.mul %g, (ingot.exp %x {backward})

#include "ir/transforms/ordering.h"
#include "ir/transforms/rerun.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

namespace ingot::passes {

void recompute(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>()) {
    llvm::DenseSet<Operation*> marked;
    SmallVector<Operation*> backwardOps;
    for (Operation& op : entry.front()) {
      if (op.removeDiscardableAttr(kRerun))
        marked.insert(&op);
      else if (op.hasAttr(kBackward))
        backwardOps.push_back(&op);
    }
    if (marked.empty())
      continue;
    rerunFor(backwardOps, [&](Operation* op) { return marked.contains(op); });
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
