// Has each attention whose gradient the plan has marked store its dropout mask, as one bit for each
// probability. The gradient's two kernels read the bits in place of drawing the same ones again, so
// no result changes. It follows `recompute`, where a mask may come to belong to a copy of the
// forward op. No mark is left.
//
//   %out, %lse, %max = ingot.attention ...         %out, %lse, %max, %kept = ingot.attention ...
//   ingot.attention_grad ... {keeps_mask}     =>   ingot.attention_grad ... kept %kept

#include "ir/analysis/forward_attention.h"
#include "ir/kept_bits.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <fmt/format.h>

namespace ingot::passes {
namespace {

/// Replaces the op with one that has a `kept`.
AttentionOp withKept(AttentionOp forward) {
  auto types = llvm::to_vector(forward->getResultTypes());
  types.push_back(keptTypeOf(forward));
  mlir::OpBuilder b(forward);
  auto keeping = AttentionOp::create(b, forward.getLoc(), types, forward->getOperands(),
                                     forward.getProperties());
  keeping->setDiscardableAttrs(forward->getDiscardableAttrDictionary());
  forward->replaceAllUsesWith(keeping->getResults().drop_back());
  forward.erase();
  return keeping;
}

} // namespace

void dropoutMasks(mlir::ModuleOp module) {
  int64_t bytes = 0;
  for (AttentionGradOp gradient : collect<AttentionGradOp>(module)) {
    AttentionOp forward = forwardOf(gradient);
    if (!gradient->removeDiscardableAttr(kKeepsMask) || !forward || !forward.getStream() ||
        forward.getDropout() != gradient.getDropout())
      continue;
    if (!forward.getKept()) {
      forward = withKept(forward);
      bytes += bytesOf(forward.getKept());
    }
    gradient.getKeptMutable().assign(forward.getKept());
  }
  if (bytes > 0)
    addDecision(module, fmt::format("Keeps {} of attention's dropout masks for the backward pass.",
                                    describeBytes(bytes)));
}

} // namespace ingot::passes
