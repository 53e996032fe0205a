#include "ir/analysis/forward_attention.h"

#include "ir/analysis/indexing.h"

namespace ingot::ir {

AttentionOp forwardOf(AttentionGradOp gradient) {
  auto forward = stripViews(gradient.getLse()).getDefiningOp<AttentionOp>();
  if (!forward || stripViews(gradient.getLse()) != forward.getLse() ||
      stripViews(gradient.getMaximum()) != forward.getMaximum())
    return nullptr;
  const bool isSame = llvm::equal(forward->getOperands().take_front(3).getTypes(),
                                  gradient->getOperands().take_front(3).getTypes());
  return isSame ? forward : nullptr;
}

} // namespace ingot::ir
