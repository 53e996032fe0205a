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

#include "ir/transforms/differentiate.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"

#include <llvm/ADT/StringMap.h>

namespace ingot::passes {
namespace {

class BackwardPass {
public:
  BackwardPass(mlir::ModuleOp module, Symbols& symbols, Function entry)
      : module_(module), symbols_(symbols), step_(stepOf(entry)), entry_(entry) {}

  void run() {
    Operation* end = entry_.front().getTerminator();
    if (end->getNumOperands() != 1 || rankOf(end->getOperand(0)) != 0) {
      entry_.emitError("must return one scalar, the loss");
      return;
    }
    const Value loss = end->getOperand(0);
    findSources();
    Differentiator differentiator(
        llvm::to_vector(llvm::make_pointer_range(entry_.front().without_terminator())), end);

    Builder b(loss.getLoc(), end);
    const StateOp sum = symbols_.declare(StateId::of(step_, Purpose::loss_sum), loss.getType());
    accumulateInto(b, symbols_, sum, loss);
    differentiator.annotate = [](Builder& own) { own.addAttribute(kBackward); };
    differentiator.onGradient = [&](Builder& own, Value value, Value gradient) {
      if (const StateOp state = sources_.lookup(value))
        accumulateInto(own, symbols_, state, gradient);
    };
    differentiator.run(loss, readLossScale(b, module_, symbols_, step_),
                       llvm::to_vector(llvm::make_first_range(sources_)));
    for (mlir::BlockArgument input : entry_.getArguments())
      if (const Value gradient = differentiator.gradientOf(input);
          gradient && sources_.contains(input))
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

  mlir::ModuleOp module_;
  Symbols& symbols_;
  llvm::StringRef step_;
  Function entry_;
  /// The parameters' reads and the inputs that want a gradient, with the state that takes it.
  llvm::DenseMap<Value, StateOp> sources_;
};

} // namespace

void autodiff(mlir::ModuleOp module) {
  Symbols symbols(module);
  for (Function entry : entriesOf(module, Phase::accumulate))
    BackwardPass(module, symbols, entry).run();

  for (Function entry : module.getOps<Function>()) {
    for (Operation& op : entry.front())
      if (mlir::isa<StopGradientOp, CustomDerivativeOp>(op))
        op.getResult(0).replaceAllUsesWith(op.getOperand(0));
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
