// Joins a cross-entropy with the matmul that makes its logits, when nothing else uses them. The
// logits of a language model are its largest tensor, and expand-loss then never stores them whole.
//
//   %logits = ingot.matmul %x, %wT                 =>  %loss = ingot.linear_cross_entropy
//   %loss = ingot.cross_entropy %logits, %labels                 %x, %w, %labels

#include "passes/passes.h"

namespace ingot::passes {

void recognizeLoss(mlir::ModuleOp module) {
  for (CrossEntropyOp loss : collect<CrossEntropyOp>(module)) {
    auto linear = loss.getLogits().getDefiningOp<MatmulOp>();
    if (!linear || !linear->hasOneUse())
      continue;
    // The softmax is fp32 anyway, so the matmul's attributes are the ones that matter.
    Builder b = Builder::before(linear);
    b.setInsertionPoint(loss);
    b.setLoc(loss.getLoc());
    loss.replaceAllUsesWith(Value(
        b.apply<LinearCrossEntropyOp>(loss.getType(), linear.getLhs(), b.transpose(linear.getRhs()),
                                      loss.getLabels(), linear.getBias(), loss.getIgnored())));
    loss.erase();
    linear.erase();
  }
}

} // namespace ingot::passes
