// Contracts a multiplication by a power of two into the one addition or subtraction that uses it.
// Such a product is exact, short of overflow and underflow. Any other product keeps its rounding,
// or else `a * a - b * b` would not be 0 for equal a and b. No later pass and no back end contracts
// anything, so fusion and recompute cannot change a rounding.
//
//   %p = ingot.mul %a, %half
//   %y = ingot.add %p, %c      =>   %y = ingot.fma %a, %half, %c

#include "passes/passes.h"

#include <cmath>

namespace ingot::passes {
namespace {

bool isPowerOfTwo(Value factor) {
  int exponent = 0;
  return std::abs(std::frexp(splatOf(factor).value_or(0), &exponent)) == 0.5;
}

void contract(Operation* sum) {
  for (unsigned side : {0, 1}) {
    auto product = sum->getOperand(side).getDefiningOp<MulOp>();
    if (!product || !product->hasOneUse() || !isFloat(product) ||
        llvm::none_of(product->getOperands(), isPowerOfTwo))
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
