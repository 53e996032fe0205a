// By the precision table, a residual sum is x + f(x) outside fp32 regions and loops, where f has a
// product in it and x is an activation: x depends on the data, and is not a broadcast. A path from
// x does not count if it starts by adding x to another activation.

#include "passes/debug/wrong_rounding.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Whether the forward pass needs this operand to compute its op's result.
bool feedsForward(mlir::OpOperand& use) {
  return !mlir::isa<CustomDerivativeOp>(use.getOwner()) || use.getOperandNumber() == 0;
}

/// `start`, and all that is computed from it through the uses that `passes` lets through.
llvm::DenseSet<Value> downstreamOf(SmallVector<Value> start,
                                   llvm::function_ref<bool(mlir::OpOperand&)> passes) {
  llvm::DenseSet<Value> reached;
  while (!start.empty())
    if (const Value value = start.pop_back_val(); reached.insert(value).second)
      for (mlir::OpOperand& use : value.getUses())
        if (feedsForward(use) && passes(use))
          llvm::append_range(start, use.getOwner()->getResults());
  return reached;
}

llvm::DenseSet<Value> activationsOf(Function entry) {
  SmallVector<Value> sources(entry.getArguments());
  for (Operation& op : entry.front())
    if (mlir::isa<RandomOp, ScanOp>(op))
      sources.push_back(op.getResult(0));
  // The result of a product, a sum or a lookup is no longer a broadcast, even if its operand is.
  for (const Value value : downstreamOf(sources, [](mlir::OpOperand&) { return true; }))
    if (Operation* op = value.getDefiningOp();
        op && !op->hasTrait<Pointwise>() && !movesData(op) && !mlir::isa<CustomDerivativeOp>(op))
      sources.push_back(value);
  return downstreamOf(sources,
                      [](mlir::OpOperand& use) { return !mlir::isa<BroadcastOp>(use.getOwner()); });
}

/// Why `x + other` is no residual sum around x. Empty if it is one.
std::string_view objectionTo(Value x, Value other, const llvm::DenseSet<Value>& activations) {
  if (!activations.contains(x))
    return "is a constant, a parameter or a broadcast";
  // x is the same stream under any shape, and with its axes in any order.
  const auto rearranges = [](Operation* op) {
    return mlir::isa_and_nonnull<ReshapeOp, TransposeOp>(op);
  };
  while (rearranges(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  const llvm::DenseSet<Value> forms =
      downstreamOf({x}, [&](mlir::OpOperand& use) { return rearranges(use.getOwner()); });
  Operation* last = other.getDefiningOp();
  const auto isOnThePath = [&](mlir::OpOperand& use) {
    Operation* op = use.getOwner();
    if (!last || last->isBeforeInBlock(op) || isScanOp(op))
      return false;
    if (!forms.contains(use.get()))
      return true;
    if (auto attention = mlir::dyn_cast<AttentionOp>(op))
      return llvm::is_contained<Value>({attention.getQ(), attention.getK(), attention.getV()},
                                       use.get());
    return !mlir::isa<AddOp, SubOp>(op) ||
           !llvm::all_of(op->getOperands(), [&](Value term) { return activations.contains(term); });
  };
  SmallVector<Value> products;
  for (const Value value : downstreamOf({x}, isOnThePath))
    if (isProduct(value.getDefiningOp()) && value.getDefiningOp() != x.getDefiningOp())
      products.push_back(value);
  return downstreamOf(products, isOnThePath).contains(other)
             ? ""
             : "does not reach the other through a product, except as a shared term";
}

int64_t boundariesOn(Value value) {
  int64_t count = 0;
  for (; value.hasOneUse() && mlir::isa<BoundaryOp>(*value.user_begin()); ++count)
    value = value.user_begin()->getResult(0);
  return count;
}

SmallVector<Operation*> opsButBoundaries(Function entry) {
  SmallVector<Operation*> ops;
  for (Operation& op : entry.front())
    if (!mlir::isa<BoundaryOp>(op))
      ops.push_back(&op);
  return ops;
}

/// Why the op's result is not to be rounded as a residual sum. Empty if it is.
std::string objectionTo(Operation* op, const llvm::DenseSet<Value>& activations, const Scans& scans,
                        OptionsAttr options) {
  auto sum = mlir::dyn_cast<AddOp>(op);
  if (!sum || !isFloat(sum) || rankOf(sum) == 0)
    return "it is no sum of real tensors";
  if (!isHalf(options.getPrecision()) || options.getFp32Residuals() || op->hasAttr(kFp32))
    return "it was asked for in fp32";
  if (scans.varies(op))
    return "it is in a loop";
  const std::string_view left = objectionTo(sum.getLhs(), sum.getRhs(), activations);
  const std::string_view right = objectionTo(sum.getRhs(), sum.getLhs(), activations);
  if (left.empty() || right.empty())
    return {};
  return fmt::format("its first term {}, and its second {}", left, right);
}

} // namespace

mlir::LogicalResult findWrongResidual(mlir::ModuleOp before, mlir::ModuleOp after) {
  const OptionsAttr options = kOptions.of(before);
  for (auto [plain, marked] : llvm::zip(before.getOps<Function>(), after.getOps<Function>())) {
    const llvm::DenseSet<Value> activations = activationsOf(plain);
    const Scans scans(plain.front());
    for (auto [old, op] : llvm::zip(opsButBoundaries(plain), opsButBoundaries(marked))) {
      if (op->getNumResults() == 0)
        continue;
      const bool isMarked = boundariesOn(op->getResult(0)) > boundariesOn(old->getResult(0));
      const std::string objection = objectionTo(old, activations, scans, options);
      if (isMarked && !objection.empty())
        return mlir::emitError(op->getLoc())
               << "the pass 'mark-residuals' rounds " << op->getName().getStringRef()
               << " as a residual sum, but " << objection;
      if (!isMarked && objection.empty())
        return mlir::emitError(op->getLoc())
               << "the pass 'mark-residuals' leaves a residual sum in fp32";
    }
  }
  return mlir::success();
}

} // namespace ingot::passes
