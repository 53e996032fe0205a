// Adds the backward pass to each step's accumulate entry, by reverse-mode differentiation.
//
// Needs an entry that returns a scalar loss, and a gradient state for each parameter or input whose
// gradient is wanted. Afterwards the entry returns nothing: it adds the loss and the parameters'
// gradients, each complete in fp32, to those of the earlier micro-batches. A backward op has its
// forward op's location and attributes. No stop_gradient or custom_derivative is left anywhere.
//
//   %y = ingot.exp %w        =>   %y = ingot.exp %w
//   return %y                     %dw = ingot.mul %scale, %y {ingot.backward}
//                                 ingot.accumulate @gradient, %dw

#include "ir/transforms/ordering.h"
#include "passes/passes.h"

#include <llvm/ADT/StringMap.h>

namespace ingot::passes {
namespace {

class Differentiator {
public:
  Differentiator(mlir::ModuleOp module, Symbols& symbols, Function entry)
      : module_(module), symbols_(symbols), step_(stepOf(entry)), entry_(entry) {}

  void run() {
    Operation* end = entry_.front().getTerminator();
    if (end->getNumOperands() != 1 || rankOf(end->getOperand(0)) != 0) {
      entry_.emitError("must return one scalar, the loss");
      return;
    }
    const Value loss = end->getOperand(0);
    findSources();
    const SmallVector<Operation*> tape = activeOps();

    Builder b(loss.getLoc(), end);
    const StateOp sum = symbols_.declare(StateId::of(step_, Purpose::loss_sum), loss.getType());
    accumulateInto(b, symbols_, sum, loss);
    gradients_[loss] = readLossScale(b, module_, symbols_, step_);
    for (Operation* op : llvm::reverse(tape))
      stepBack(op);
    for (mlir::BlockArgument input : entry_.getArguments())
      if (const Value gradient = gradients_.lookup(input); gradient && sources_.contains(input))
        b.write(sources_[input], gradient);

    end->eraseOperand(0);
    (void)entry_.eraseResult(0);
  }

private:
  void findSources() {
    llvm::StringMap<StateOp> wanted;
    for (StateOp state : symbols_.states(step_, Role::gradient))
      wanted[StateId::of(state).label()] = state;
    for (mlir::BlockArgument input : entry_.getArguments())
      if (StateOp state = wanted.lookup(inputName(input)))
        sources_[input] = state;
    llvm::StringMap<Value> firstRead;
    for (ReadOp read : entry_.getOps<ReadOp>()) {
      if (auto [first, isFirst] = firstRead.try_emplace(read.getState(), read); !isFirst)
        read.replaceAllUsesWith(first->second);
      else if (StateOp state = wanted.lookup(read.getState()))
        sources_[read] = state;
    }
  }

  /// The ops, in order, that a source's gradient can flow through.
  SmallVector<Operation*> activeOps() {
    for (const auto& source : sources_)
      active_.insert(source.first);
    SmallVector<Operation*> ops;
    for (Operation& op : entry_.front()) {
      if (op.getNumResults() > 0 && isFloat(op.getResult(0)) &&
          (active_.contains(op.getResult(0)) ||
           llvm::any_of(op.getOpOperands(), [&](mlir::OpOperand& use) { return flowsTo(use); }))) {
        active_.insert(op.getResult(0));
        ops.push_back(&op);
      }
    }
    return ops;
  }

  bool flowsTo(mlir::OpOperand& use) const {
    auto op = mlir::dyn_cast<Primitive>(use.getOwner());
    return op && active_.contains(use.get()) && op.passesGradient(use.getOperandNumber());
  }

  void stepBack(Operation* op) {
    const Value gradient = gradients_.lookup(op->getResult(0));
    if (!gradient)
      return;
    Builder b = Builder::before(op);
    b.setInsertionPoint(entry_.front().getTerminator());
    b.addAttribute(kBackward);
    if (mlir::isa<ReadOp>(op)) {
      accumulateInto(b, symbols_, sources_[op->getResult(0)], gradient);
      return;
    }
    const Gradients shares = mlir::cast<Primitive>(op).derive(b, b(gradient));
    for (auto [use, share] : llvm::zip(op->getOpOperands(), shares)) {
      if (!share || !flowsTo(use))
        continue;
      Value& total = gradients_[use.get()];
      total = total ? Value(b(total) + share) : share;
    }
  }

  mlir::ModuleOp module_;
  Symbols& symbols_;
  llvm::StringRef step_;
  Function entry_;
  /// The parameters' reads and the inputs that want a gradient, with the state that takes it.
  llvm::DenseMap<Value, StateOp> sources_;
  llvm::DenseSet<Value> active_;
  llvm::DenseMap<Value, Value> gradients_;
};

} // namespace

void autodiff(mlir::ModuleOp module) {
  Symbols symbols(module);
  for (Function entry : entriesOf(module, Phase::accumulate))
    Differentiator(module, symbols, entry).run();

  for (Function entry : module.getOps<Function>()) {
    for (Operation& op : entry.front())
      if (mlir::isa<StopGradientOp, CustomDerivativeOp>(op))
        op.getResult(0).replaceAllUsesWith(op.getOperand(0));
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
