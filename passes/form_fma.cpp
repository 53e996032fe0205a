// Contracts each multiplication that only one addition or subtraction uses into it. No later pass
// and no back end contracts anything, so what is fused or recomputed cannot change a rounding.
//
//   %p = ingot.mul %a, %b
//   %y = ingot.add %p, %c   =>   %y = ingot.fma %a, %b, %c

#include "passes/passes.h"

namespace ingot::passes {
namespace {

void contract(Operation* sum) {
  for (unsigned side : {0, 1}) {
    auto product = sum->getOperand(side).getDefiningOp<MulOp>();
    if (!product || !product->hasOneUse() || !isFloat(product))
      continue;
    Builder b = Builder::before(sum);
    Term factor = b(product.getLhs());
    Term addend = b(sum->getOperand(1 - side));
    if (mlir::isa<SubOp>(sum)) {
      Term& subtracted = side == 0 ? addend : factor;
      subtracted = -subtracted;
    }
    sum->replaceAllUsesWith(b.make<FmaOp>(factor, product.getRhs(), addend));
    sum->erase();
    product.erase();
    return;
  }
}

} // namespace

void formFma(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>())
    for (Operation& op : llvm::make_early_inc_range(entry.front()))
      if (mlir::isa<AddOp, SubOp>(op))
        contract(&op);
}

} // namespace ingot::passes
