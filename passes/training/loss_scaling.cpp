// Adds the dynamic loss scaler to each step's apply entry, if the options ask for one. Needs the
// report `skipped` of guard-update. The scaler's settings are hyperparameters, and its rule is:
//
//   if the step was skipped:
//     overflows += 1; clean = 0
//     if overflows >= scale_hysteresis: loss_scale = max(loss_scale * scale_backoff, scale_min)
//   else:
//     clean += 1
//     if clean >= scale_interval:
//       clean = overflows = 0; loss_scale = min(loss_scale * scale_growth, scale_max)

#include "passes/passes.h"

namespace ingot::passes {
namespace {

constexpr double kInitialScale = 65536;

StateOp hyperparameter(Builder& b, Symbols& symbols, llvm::StringRef step, llvm::StringRef name,
                       double initial) {
  const Type scalar = mlir::RankedTensorType::get({}, b.getF32Type());
  return symbols.declare({step, Role::hyperparameter, name}, scalar, initial);
}

void adjustScale(Symbols& symbols, llvm::StringRef step, WriteOp skipReport) {
  Builder b = Builder::after(skipReport);
  auto setting = [&](llvm::StringRef name, double initial) {
    return b.read(hyperparameter(b, symbols, step, name, initial));
  };
  auto reaches = [&](Value counter, Value limit) {
    return b.compare(Comparison::ge, b.cast(counter, b.getF32Type()), limit);
  };
  const Value skip = skipReport.getValue(); // 0 or 1
  StateOp scale = hyperparameter(b, symbols, step, "loss_scale", kInitialScale);
  StateOp overflowCount = symbols.declare(StateId::of(step, Purpose::overflows), skip.getType());
  StateOp cleanCount = symbols.declare(StateId::of(step, Purpose::clean), skip.getType());

  const Value skipped = b.compare(Comparison::ne, skip, 0.0);
  const Value applied = b.apply<NotOp>(skipped);
  const Value overflows = b.read(overflowCount) + skip;
  const Value clean = b.onlyWhere(applied, b.read(cleanCount) + 1);
  const Value shrinks = b.apply<AndOp>(skipped, reaches(overflows, setting("scale_hysteresis", 1)));
  const Value grows = b.apply<AndOp>(applied, reaches(clean, setting("scale_interval", 2000)));

  const Term current = b.read(scale);
  const Value lower = current * setting("scale_backoff", 0.5);
  const Value higher = current * setting("scale_growth", 2);
  const Value shrunk = b.apply<MaxOp>(lower, setting("scale_min", 1));
  const Value grown = b.apply<MinOp>(higher, setting("scale_max", 0x1p24));
  // A step that is skipped for a bad index says nothing about the scale.
  const Value fault = readFault(b, symbols, step);
  auto update = [&](StateOp state, Value value) {
    b.write(state, fault ? b.select(fault, b.read(state), value) : value);
  };
  update(scale, b.select(shrinks, shrunk, b.select(grows, grown, current)));
  const Value keepsCounting = b.apply<NotOp>(grows);
  update(overflowCount, b.onlyWhere(keepsCounting, overflows));
  update(cleanCount, b.onlyWhere(keepsCounting, clean));
}

} // namespace

Term readLossScale(Builder& b, mlir::ModuleOp module, Symbols& symbols, llvm::StringRef step) {
  if (!kOptions.of(module).getLossScaling())
    return b.constant({}, b.getF32Type(), 1);
  return b.read(hyperparameter(b, symbols, step, "loss_scale", kInitialScale));
}

void lossScaling(mlir::ModuleOp module) {
  if (!kOptions.of(module).getLossScaling())
    return;
  Symbols symbols(module);
  for (WriteOp write : collect<WriteOp>(module))
    if (const StateId id = StateId::of(symbols.state(write.getState()));
        id.purpose == Purpose::skipped)
      adjustScale(symbols, id.step, write);
}

} // namespace ingot::passes
