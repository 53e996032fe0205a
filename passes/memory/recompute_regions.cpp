// Gives the backward ops of each recompute region their own copies of the region's forward ops. The
// outermost regions go first, and a region inside one then copies those copies, so that the second
// run of the outer region keeps nothing of the inner one either.
//
//   %h = ingot.exp %x {recompute = [0]}           %h = ingot.exp %x
//   ...                                      =>   ...
//   ingot.mul %g, %h {backward, recompute = [0]}  ingot.mul %g, (ingot.exp %x {backward})

#include "ir/transforms/ordering.h"
#include "ir/transforms/rerun.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <llvm/ADT/MapVector.h>

namespace ingot::passes {
namespace {

/// The op's region at this depth of nesting, if it has one.
std::optional<int64_t> regionOf(Operation* op, int64_t depth) {
  auto regions = kRecompute.of(op);
  return regions && depth < regions.size() ? std::optional(regions[depth]) : std::nullopt;
}

/// Returns how many regions had something to compute again.
int64_t applyRegions(Function entry) {
  int64_t applied = 0;
  llvm::DenseSet<Operation*> copies;
  auto isGradient = [&](Operation* op) { return op->hasAttr(kBackward) && !copies.contains(op); };
  for (int64_t depth = 0;; ++depth) {
    llvm::MapVector<int64_t, SmallVector<Operation*>> gradients;
    for (Operation& op : entry.front())
      if (const std::optional<int64_t> region = regionOf(&op, depth); region && isGradient(&op))
        gradients[*region].push_back(&op);
    if (gradients.empty())
      return applied;
    for (const auto& [region, users] : gradients) {
      const SmallVector<Operation*> made = rerunFor(
          users, [&](Operation* op) { return regionOf(op, depth) == region && !isGradient(op); });
      copies.insert_range(made);
      applied += made.empty() ? 0 : 1;
    }
  }
}

} // namespace

void recomputeRegions(mlir::ModuleOp module) {
  int64_t applied = 0;
  for (Function entry : module.getOps<Function>()) {
    applied += applyRegions(entry);
    eraseDeadOps(entry.front());
  }
  if (applied > 0)
    addDecision(module, "Recomputes " + std::to_string(applied) +
                            (applied == 1 ? " region" : " regions") + " that the model marks.");
}

} // namespace ingot::passes
