#include "ir/transforms/forward_only.h"

#include "ir/module.h"

namespace ingot::ir {

void removeSteps(mlir::ModuleOp module) {
  const Symbols symbols(module);
  for (const StepAttr step : kSteps.of(module))
    for (const GroupAttr group : step.getGroups())
      for (const mlir::FlatSymbolRefAttr parameter : group.getParameters())
        kTrained.set(symbols.state(parameter.getValue()));
  kSteps.set(module, SmallVector<StepAttr>());

  for (Function entry : llvm::to_vector(module.getOps<Function>())) {
    const llvm::StringRef step = stepOf(entry);
    if (step.empty())
      continue;
    if (phaseOf(entry) != Phase::evaluate) {
      entry.erase();
      continue;
    }
    entry.setSymName(entryName(Phase::evaluate, {}, step));
    kEntry.set(entry, Phase::evaluate, "", nullptr, step);
  }
  for (StateOp state : llvm::to_vector(module.getOps<StateOp>()))
    if (state.getStep())
      state.erase();
}

} // namespace ingot::ir
