// Joins a cross-entropy with the matmul that makes its logits, when nothing else uses them. The
// logits of a language model are its largest tensor, and expand-loss then never stores them whole.
// That pass finds the heads of other losses by itself. Here such a head only gets the classes of
// zeros that keep its rows aligned on the device, as a fused loss does.
//
//   %logits = ingot.matmul %x, %wT                 =>  %loss = ingot.linear_cross_entropy
//   %loss = ingot.cross_entropy %logits, %labels                 %x, %w, %labels

#include "ir/analysis/heads.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// A smaller product is too quick for its alignment to matter.
constexpr int64_t kFewestPaddedClasses = 4096;

void padClasses(MatmulOp head) {
  const int64_t classes = shapeOf(head)[1];
  if (classes < kFewestPaddedClasses)
    return;
  Builder b = Builder::before(head);
  const Value weight = b.transpose(head.getRhs());
  if (const int64_t padding = classPaddingOf(weight); padding > 0) {
    const Value padded = b.transpose(withClasses(b, weight, padding));
    const Value logits = b.matmul(head.getLhs(), padded, withClasses(b, head.getBias(), padding));
    head.replaceAllUsesWith(Value(b.slice(logits, 1, 0, classes)));
  }
}

} // namespace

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
  // Cutting the padding off again would gather logits that a tensor group has split.
  if (meshOf(module).getTensor() > 1)
    return;
  for (Function entry : module.getOps<Function>()) {
    if (phaseOf(entry) != Phase::accumulate && phaseOf(entry) != Phase::evaluate)
      continue;
    llvm::for_each(wideningHeadsOf(entry.front()), padClasses);
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
