// Gives each trained weight that the plan has marked a state with its 16-bit copy, which is written
// whenever the weight is, and read in place of rounding it. Any other weight is converted layer by
// layer: the backward pass does it again, so that no copy waits for it. Either way the same value
// is rounded, and no bit changes. No mark is left.
//
//   %h = ingot.cast (ingot.read @w)       =>   %h = ingot.read @copy
//   ingot.write @w, %new                       ingot.write @w, %new
//                                              ingot.write @copy, (ingot.cast %new)

#include "passes/memory/weight_copies.h"

#include "ir/interpreter/array.h"
#include "ir/memory_space.h"
#include "ir/sharding.h"
#include "ir/transforms/ordering.h"
#include "ir/transforms/rerun.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <fmt/format.h>

namespace ingot::passes {
namespace {

/// By the name of their parameter.
using Copies = llvm::DenseMap<mlir::Attribute, StateOp>;

StateOp declareCopy(StateOp parameter, Type half, Symbols& symbols) {
  const double fill = static_cast<float>(parameter.fillValue());
  StateOp copy = symbols.declare(
      {.role = Role::copy, .parameter = parameter.getSymName()},
      mlir::cast<mlir::RankedTensorType>(parameter.getType()).clone(half), roundTo(fill, half));
  copy->setLoc(parameter.getLoc());
  for (const mlir::NamedAttribute attribute : parameter->getDiscardableAttrs())
    copy->setDiscardableAttr(attribute.getName(), attribute.getValue());
  return copy;
}

void useCopies(Function entry, const Copies& copies, Type half) {
  for (CastOp cast : entry.getOps<CastOp>()) {
    auto read = cast.getX().getDefiningOp<ReadOp>();
    if (StateOp copy = read ? copies.lookup(read.getStateAttr().getAttr()) : nullptr;
        copy && cast.getType() == copy.getType())
      cast.replaceAllUsesWith(Value(Builder::before(cast).read(copy)));
  }
  for (WriteOp write : llvm::to_vector(entry.getOps<WriteOp>())) {
    if (const StateOp copy = copies.lookup(write.getStateAttr().getAttr())) {
      Builder b = Builder::after(write);
      b.write(copy, b.cast(write.getValue(), half));
    }
  }
}

/// The host is slow to round, and has room for what it has rounded.
bool runsOnHost(Operation* conversion) {
  auto module = conversion->getParentOfType<mlir::ModuleOp>();
  return conversion->getOperand(0).getDefiningOp<ReadOp>() &&
         isHalf(elementOf(conversion->getResult(0))) && Target::of(module).hasOwnMemory &&
         kOffload.of(module).getParameters();
}

void convertAgainForBackward(Function entry) {
  llvm::DenseSet<Operation*> forms;
  SmallVector<Operation*> backwardOps;
  for (Operation& op : entry.front()) {
    if (op.hasAttr(kBackward))
      backwardOps.push_back(&op);
    else if (mlir::isa<View>(op) ? forms.contains(op.getOperand(0).getDefiningOp())
                                 : convertsState(&op) && !runsOnHost(&op))
      forms.insert(&op);
  }
  if (!forms.empty())
    rerunFor(backwardOps, [&](Operation* op) { return forms.contains(op); });
}

} // namespace

bool convertsState(Operation* op) {
  auto cast = mlir::dyn_cast_or_null<CastOp>(op);
  if (!cast || !(isHalf(elementOf(cast)) || isHalf(elementOf(cast.getX()))))
    return false;
  return cast.getX().getDefiningOp<ReadOp>() || convertsState(cast.getX().getDefiningOp());
}

bool mayKeepCopy(StateOp parameter) {
  auto module = parameter->getParentOfType<mlir::ModuleOp>();
  const OffloadAttr offload = kOffload.of(module);
  if (Target::of(module).hasOwnMemory &&
      (offload.getOptimizer() || offload.getGradients() || offload.getParameters()))
    return false;
  return zeroStageOf(parameter) < 3;
}

void weightCopies(mlir::ModuleOp module) {
  const Type half = kOptions.of(module).getPrecision();
  Symbols symbols(module);
  Copies copies;
  int64_t bytes = 0;
  for (StateOp state : llvm::to_vector(module.getOps<StateOp>())) {
    if (!state->removeDiscardableAttr(kKeepsCopy) || !mayKeepCopy(state))
      continue;
    copies[state.getSymNameAttr()] = declareCopy(state, half, symbols);
    bytes += mlir::cast<mlir::ShapedType>(state.getType()).getNumElements() * bytesOf(half);
  }
  for (Function entry : module.getOps<Function>()) {
    useCopies(entry, copies, half);
    convertAgainForBackward(entry);
    eraseDeadOps(entry.front());
  }
  if (bytes > 0)
    addDecision(module,
                fmt::format("Keeps {} of 16-bit copies of weights{}, which the update writes.",
                            describeBytes(bytes),
                            meshOf(module).getPipeline() > 1 ? " on all stages together" : ""));
}

} // namespace ingot::passes
