#include "passes/sharding/pipeline/holders.h"

namespace ingot::passes::pipeline {

Holders::Holders(mlir::ModuleOp module, const Symbols& symbols) : module_(module) {
  const int64_t stages = stagesOf(module);
  for (StateOp state : module.getOps<StateOp>()) {
    const Role role = state.getRole();
    const bool isEverywhere = role == Role::control || role == Role::hyperparameter ||
                              (role == Role::report && !state->hasAttr(kHome));
    if (role == Role::copy)
      continue;
    numbers_[state.getSymName()] = holdings_.size();
    holdings_.push_back({Places(stages, isEverywhere), isEverywhere, isEverywhere});
  }
  for (StateOp state : module.getOps<StateOp>()) {
    if (state.getRole() == Role::copy) {
      const size_t parameter = numbers_.at(symbols.parameterOf(state).getSymName());
      numbers_[state.getSymName()] = parameter;
    }
    if (const mlir::IntegerAttr home = kHome.of(state)) {
      add(state.getSymName(), home.getInt() % stages);
      // A weight is updated where its gradient is.
      if (isWeightGradient(state))
        add(symbols.parameterOf(state).getSymName(), home.getInt() % stages);
    }
  }
}

bool Holders::add(llvm::StringRef state, int64_t stage) {
  Places& stages = holdings_[numbers_.at(state)].stages;
  const bool isNew = !stages.test(stage);
  stages.set(stage);
  return isNew;
}

void Holders::settle() {
  for (Holding& holding : holdings_)
    holding.isSettled = holding.stages.any();
}

void Holders::placeTheRest() {
  for (Holding& holding : holdings_)
    if (holding.stages.none())
      holding.stages.set(0);
}

void Holders::store() const {
  for (StateOp state : mlir::ModuleOp(module_).getOps<StateOp>()) {
    state->removeDiscardableAttr(kHome);
    if (const Places& stages = of(state.getSymName()); !stages.all())
      kHolders.set(state, llvm::to_vector_of<int64_t>(stages.set_bits()));
  }
}

} // namespace ingot::passes::pipeline
