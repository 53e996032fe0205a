// Under a budget, ZeRO-3 starts from gathering each weight once and keeping it for the backward
// pass.

#include "ir/sharding.h"
#include "passes/memory/ladder.h"
#include "passes/plan/cost_model.h"
#include "passes/plan/overlap.h"

namespace ingot::passes {

// The rungs are in the order of the forward pass, since the first weights would be kept longest.
Ladder gatherLadder(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs) {
  if (kMemory.of(module).getBudget() == 0)
    return {};
  const Symbols symbols(module);
  const int64_t elementBytes = bytesOf(kOptions.of(module).getPrecision());
  llvm::DenseSet<Operation*> seen;
  Ladder ladder;
  for (const ValueGraph& graph : graphs) {
    for (ReadOp read : Function(graph.entry).getOps<ReadOp>()) {
      StateOp state = symbols.state(read.getState());
      if (state.getRole() != Role::parameter || zeroStageOf(state) < 3 ||
          !seen.insert(state).second)
        continue;
      const int64_t bytes = countOf(read) * elementBytes;
      ladder.rungs.push_back(
          {.seconds = static_cast<double>(bytes) / Target::of(module).rates.networkBytes,
           .bytes = bytes,
           .action = "Gathers again for the backward pass",
           .subject = layerPattern(read),
           .apply = [state](const Draft& draft) { draft.mark(state, kRegathered); }});
    }
  }
  return ladder;
}

Ladder overlapLadder(mlir::ModuleOp module) {
  if (meshOf(module).ranks(kReplicaAxes | MeshAxes::tensor) == 1)
    return {};
  // Every gradient then travels while no kernel runs.
  double bytes = 0;
  for (StateOp state : module.getOps<StateOp>())
    if (state.getRole() == Role::gradient)
      bytes += sizeof(float) * mlir::cast<mlir::ShapedType>(state.getType()).getNumElements();
  return {{{.seconds = bytes / Target::of(module).rates.networkBytes,
            .action = "Prefetches nothing, and waits for each exchange before the next kernel",
            .apply = [module](const Draft& draft) { draft.mark(module, kUnoverlapped); }}}};
}

} // namespace ingot::passes
