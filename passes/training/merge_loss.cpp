// Takes a fused loss from the op that computes its gradient, so that the logits are computed once.
// The two ops can merge when the loss's gradient does not depend on the loss, as in any weighted
// sum.
//
//   %loss = ingot.linear_cross_entropy %x, ...
//   %g:4 = ingot.linear_cross_entropy_grad %x, ...   =>   the users of %loss use %g#3

#include "ir/transforms/ordering.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

LinearCrossEntropyOp forwardOf(LinearCrossEntropyGradOp grad) {
  for (Operation* user : grad.getLabels().getUsers())
    if (auto loss = mlir::dyn_cast<LinearCrossEntropyOp>(user);
        loss && loss.getX() == grad.getX() && loss.getWeight() == grad.getWeight() &&
        loss.getBias() == grad.getBias() && loss.getIgnored() == grad.getIgnored() &&
        loss->hasAttr(kFp32) == grad->hasAttr(kFp32))
      return loss;
  return nullptr;
}

} // namespace

void mergeLoss(mlir::ModuleOp module) {
  for (LinearCrossEntropyGradOp grad : collect<LinearCrossEntropyGradOp>(module)) {
    LinearCrossEntropyOp loss = forwardOf(grad);
    // A forward loop has ended before its gradient's begins.
    if (!loss || Scans(*grad->getBlock()).varies(grad.getOperation()))
      continue;
    loss.replaceAllUsesWith(grad.getLoss());
    const bool cyclic = !sortByDependence(*grad->getBlock()).empty();
    if (cyclic)
      grad.getLoss().replaceAllUsesWith(loss);
    else
      loss.erase();
  }
}

} // namespace ingot::passes
