// Puts a boundary on every residual sum, so that the residual stream and its gradient are held in
// the model's precision. A residual sum is x + f(x), where x is an activation and f goes through a
// contraction. A term that several layers add to their activations, such as an epsilon, a mask or a
// position bias, is not a residual stream, although each later layer depends on it. A loop's
// sums stay in fp32: the many small increments of a solver would be lost in 16 bits.
//
//   %y = ingot.add %x, %branch   =>   %sum = ingot.add %x, %branch
//                                     %y = ingot.boundary %sum

#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// In order: the result of an elementwise op has the highest kind among its operands.
enum class Kind : uint8_t {
  /// Made of constants and state alone.
  fixed,
  /// Depends on the data, but only through broadcasts.
  repeated,
  activation,
};

/// A custom derivative's other operands serve only the backward pass.
mlir::MutableArrayRef<mlir::OpOperand> forwardOperands(Operation* op) {
  return mlir::isa<CustomDerivativeOp>(op) ? op->getOpOperands().take_front() : op->getOpOperands();
}

/// simplify merges a reshape of a reshape, so a branch may start from the source of the view `x`.
Value unshaped(Value x) {
  while (mlir::isa_and_nonnull<ReshapeOp, TransposeOp>(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return x;
}

class Streams {
public:
  explicit Streams(Function entry) {
    for (auto [position, op] : llvm::enumerate(entry.front()))
      facts_[&op] = {static_cast<int64_t>(position) + 1, classify(&op)};
  }

  bool isResidual(AddOp sum) const {
    return isFloat(sum) && rankOf(sum) > 0 && !sum->hasAttr(kFp32) &&
           (skipsContraction(unshaped(sum.getLhs()), sum.getRhs()) ||
            skipsContraction(unshaped(sum.getRhs()), sum.getLhs()));
  }

private:
  struct Facts {
    /// The op's position in its block, from 1. An input has no op and counts as 0.
    int64_t position = 0;
    Kind kind = Kind::activation;
  };

  Facts factsOf(Value value) const { return facts_.lookup(value.getDefiningOp()); }
  bool isActivation(Value value) const { return factsOf(value).kind == Kind::activation; }

  Kind classify(Operation* op) const {
    if (mlir::isa<RandomOp, ScanOp>(op))
      return Kind::activation;
    Kind kind = Kind::fixed;
    for (const mlir::OpOperand& use : forwardOperands(op))
      kind = std::max(kind, factsOf(use.get()).kind);
    if (mlir::isa<BroadcastOp>(op))
      return std::min(kind, Kind::repeated);
    const bool mixes =
        !op->hasTrait<Pointwise>() && !mlir::isa<View, ConcatOp, CustomDerivativeOp>(op);
    return mixes && kind == Kind::repeated ? Kind::activation : kind;
  }

  /// Whether the use adds its value to another activation, as an earlier layer does with a mask.
  bool isSharedTerm(mlir::OpOperand& use) const {
    Operation* op = use.getOwner();
    if (auto attention = mlir::dyn_cast<AttentionOp>(op))
      return use.getOperandNumber() > 2 && use.get() == attention.getBias();
    if (!mlir::isa<AddOp, SubOp>(op))
      return false;
    return isActivation(op->getOperand(1 - use.getOperandNumber()));
  }

  /// Whether `x` is an activation from which a path leads to `branch` through a contraction.
  bool skipsContraction(Value x, Value branch) const {
    if (!isActivation(x))
      return false;
    using Visit = std::pair<Value, int>; // And whether the path here crossed a contraction.
    SmallVector<Visit> stack = {{branch, false}};
    llvm::DenseSet<Visit> seen;
    while (!stack.empty()) {
      auto [value, crossed] = stack.pop_back_val();
      if (value == x && crossed)
        return true;
      auto op = value.getDefiningOp<Primitive>();
      if (!op || factsOf(value).position <= factsOf(x).position ||
          !seen.insert({value, crossed}).second)
        continue;
      crossed = crossed || op.precisionRule().kind == PrecisionClass::contraction;
      for (mlir::OpOperand& use : forwardOperands(op))
        if (unshaped(use.get()) != x || !isSharedTerm(use))
          stack.emplace_back(use.get(), crossed);
    }
    return false;
  }

  llvm::DenseMap<Operation*, Facts> facts_;
};

} // namespace

void markResiduals(mlir::ModuleOp module) {
  const OptionsAttr options = kOptions.of(module);
  if (!isHalf(options.getPrecision()) || options.getFp32Residuals())
    return;
  for (Function entry : module.getOps<Function>()) {
    const Streams streams(entry);
    const Scans scans(entry.front());
    SmallVector<AddOp> sums(entry.getOps<AddOp>());
    llvm::erase_if(sums, [&](AddOp sum) {
      return scans.varies(sum.getOperation()) || !streams.isResidual(sum);
    });
    for (AddOp sum : sums) {
      auto boundary = Builder::after(sum).make<BoundaryOp>(sum);
      sum.getResult().replaceAllUsesExcept(boundary, boundary);
    }
  }
}

} // namespace ingot::passes
