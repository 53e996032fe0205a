// Readies for cuDNN the attention that it has the options for, if the module's GPU has it. Its
// backward pass computes `delta` itself, and so takes the forward result too. It is given only a
// gradient whose forward pass it is given as well, since it keeps the two statistics in one.
// Our own kernels stay in the program, for a GPU that does not admit cuDNN's.
//
//   %out, %lse, %max = ingot.attention %q, %k, %v
//   ingot.attention_grad %q, %k, %v, ...   =>   ingot.attention_grad %q, %k, %v, ... out %out

#include "ir/analysis/library_attention.h"

#include "ir/analysis/forward_attention.h"
#include "ir/analysis/indexing.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

namespace ingot::passes {

void libraryAttention(mlir::ModuleOp module) {
  int64_t workspace = 0;
  module.walk([&](Operation* op) {
    if (!suitsLibrary(op))
      return;
    if (auto gradient = mlir::dyn_cast<AttentionGradOp>(op)) {
      AttentionOp forward = forwardOf(gradient);
      if (!forward || !suitsLibrary(forward) ||
          !stripViews(gradient.getDelta()).getDefiningOp<ReduceOp>())
        return;
      gradient.getOutMutable().assign(forward.getOut());
    }
    workspace = std::max(workspace, libraryWorkspaceBytes(op));
  });
  if (workspace > 0)
    addDecision(module,
                "Leaves attention to cuDNN if the GPU admits it, and reserves a workspace of " +
                    describeBytes(workspace) + " for that; `--cudnn off` does neither.");
}

} // namespace ingot::passes
