// Offload as rungs. A byte takes far longer to cross to the host than most take to compute again,
// so the search reaches these when recompute has given what it can.

#include "ir/memory_space.h"
#include "ir/stages.h"
#include "passes/memory/ladder.h"
#include "passes/plan/cost_model.h"

namespace ingot::passes {
namespace {

struct Kind {
  OffloadAttr (OffloadAttr::*with)(bool) const;
  const char* name;
  /// How often each of its bytes crosses, in a step of one micro-batch.
  double crossings;
};

/// Adds a rung for a kind of offload, unless the user has asked for that kind already.
void addRung(Ladder& ladder, mlir::ModuleOp module, const Kind& kind, int64_t bytes) {
  const OffloadAttr wanted = kOffload.of(module);
  if (!Target::of(module).hasOwnMemory || kMemory.of(module).getBudget() == 0 ||
      (wanted.*kind.with)(true) == wanted || bytes == 0)
    return;
  auto apply = [module, with = kind.with](const Draft& draft) {
    Operation* own = draft.clones.lookupOrDefault<Operation*>(module);
    kOffload.set(own, (kOffload.of(own).*with)(true));
  };
  ladder.rungs.push_back(
      {.seconds = kind.crossings * static_cast<double>(bytes) / Target::of(module).rates.hostBytes,
       .bytes = bytes,
       .action = std::string("Chooses to offload the ") + kind.name,
       .apply = apply});
}

/// The bytes of a role that one rank will hold. ZeRO shards the role from `stage` on.
int64_t stateBytes(mlir::ModuleOp module, Role role, int64_t stage) {
  int64_t bytes = 0;
  for (StateOp state : module.getOps<StateOp>()) {
    auto type = mlir::cast<mlir::ShapedType>(state.getType());
    if (state.getRole() == role && type.getNumElements() > 1)
      bytes += type.getNumElements() * bytesOf(type.getElementType());
  }
  const bool isSharded = parallelismOf(module).getZero() >= stage;
  return llvm::divideCeilSigned(bytes, isSharded ? meshOf(module).ranks(kReplicaAxes) : 1);
}

} // namespace

Ladder stateOffloadLadder(mlir::ModuleOp module) {
  Ladder ladder;
  // For two moments, a gradient and a weight go down and a weight comes up.
  addRung(ladder, module, {&OffloadAttr::withOptimizer, "optimizer state", 1.5},
          stateBytes(module, Role::optimizer, 1));
  addRung(ladder, module, {&OffloadAttr::withGradients, "gradients", 1.5},
          stateBytes(module, Role::gradient, parallelismOf(module).getNativeReduction() ? 2 : 0));
  if (stagesOf(module) == 1)
    addRung(ladder, module, {&OffloadAttr::withParameters, "parameters", 2},
            stateBytes(module, Role::parameter, 3));
  return ladder;
}

Ladder activationOffloadLadder(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs) {
  // A pipeline's slots are on the device.
  if (stagesOf(module) > 1)
    return {};
  // What is still saved by then is about what full recompute keeps.
  int64_t most = 0;
  for (const ValueGraph& graph : graphs) {
    const llvm::BitVector kept = keptByFull(graph);
    int64_t bytes = 0;
    for (const size_t node : kept.set_bits())
      bytes += graph.nodes[node].bytes;
    most = std::max(most, bytes);
  }
  Ladder ladder;
  addRung(ladder, module, {&OffloadAttr::withActivations, "saved activations", 2}, most);
  return ladder;
}

} // namespace ingot::passes
