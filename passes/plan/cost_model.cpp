#include "passes/plan/cost_model.h"

namespace ingot::passes {

using namespace ingot::ir;

void Work::add(Operation* op) {
  if (op->getNumResults() == 0)
    return;
  const Value result = op->getResult(0);
  const Value first = op->getNumOperands() > 0 ? op->getOperand(0) : result;
  const Cost cost = costOf(op);
  (isNarrow(elementOf(first)) ? halfFlops : flops) +=
      cost.slowdown * static_cast<double>(cost.flops);
  operations +=
      static_cast<double>(countOf(mlir::isa<ReduceOp>(op) ? first : result)) * cost.operations;
  // An all-reduce is a reduce-scatter and an all-gather.
  if (mlir::isa<Collective>(op))
    networkBytes += static_cast<double>(std::max(bytesOf(first), bytesOf(result))) *
                    (mlir::isa<AllReduceOp>(op) ? 2 : 1);
}

double Work::seconds(const Rates& rates) const {
  return (flops / rates.flops) + (halfFlops / rates.halfFlops) + (operations / rates.operations) +
         (memoryBytes / rates.memoryBytes) + (networkBytes / rates.networkBytes) +
         (1 / rates.launches);
}

} // namespace ingot::passes
