// Puts a boundary on every residual sum, so that the residual stream and its gradient are held in
// the model's precision. A residual sum is x + f(x), where f goes through a contraction.
//
//   %y = ingot.add %x, %branch   =>   %sum = ingot.add %x, %branch
//                                     %y = ingot.boundary %sum

#include "passes/passes.h"

namespace ingot::passes {
namespace {

using Positions = llvm::DenseMap<Operation*, int64_t>;

/// Whether a path leads from `x` to `branch` through a contraction.
bool skipsContraction(Value x, Value branch, const Positions& positions) {
  auto position = [&](Value value) { return positions.lookup(value.getDefiningOp()); };
  using Visit = std::pair<Value, int>; // And whether the way here crossed a contraction.
  SmallVector<Visit> stack = {{branch, false}};
  llvm::DenseSet<Visit> seen;
  while (!stack.empty()) {
    auto [value, crossed] = stack.pop_back_val();
    if (value == x && crossed)
      return true;
    auto op = value.getDefiningOp<Primitive>();
    if (!op || position(value) <= position(x) || !seen.insert({value, crossed}).second)
      continue;
    crossed = crossed || op.precisionRule().kind == PrecisionClass::contraction;
    for (Value operand : op->getOperands())
      stack.emplace_back(operand, crossed);
  }
  return false;
}

bool isResidual(AddOp sum, const Positions& positions) {
  return isFloat(sum) && rankOf(sum) > 0 && !sum->hasAttr(kFp32) &&
         (skipsContraction(sum.getLhs(), sum.getRhs(), positions) ||
          skipsContraction(sum.getRhs(), sum.getLhs(), positions));
}

} // namespace

void markResiduals(mlir::ModuleOp module) {
  const Options options = Options::of(module);
  if (!isHalf(options.precision) || options.fp32Residuals)
    return;
  Positions positions; // From 1; an input has no op and counts as 0.
  for (Function entry : module.getOps<Function>())
    for (auto [position, op] : llvm::enumerate(entry.front()))
      positions[&op] = static_cast<int64_t>(position) + 1;

  SmallVector<AddOp> sums = collect<AddOp>(module);
  llvm::erase_if(sums, [&](AddOp sum) { return !isResidual(sum, positions); });
  for (AddOp sum : sums) {
    auto boundary = Builder::after(sum).make<BoundaryOp>(sum);
    sum.getResult().replaceAllUsesExcept(boundary, boundary);
  }
}

} // namespace ingot::passes
