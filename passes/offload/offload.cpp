// Keeps the states that the options name in the host's memory, and runs there the ops that
// offload/sides.h chooses. Afterwards only transfers take an operand from the other space, so no
// kernel can be fused across the two. The backward pass fetches a weight again, and so it takes
// the device's memory only around its layer.
//
//   %w = ingot.read @w           %w = ingot.read @w {ingot.host}
//   %h = ingot.cast %w      =>   %h = ingot.cast %w {ingot.host}
//   ingot.matmul %x, %h          ingot.matmul %x, (ingot.transfer %h)

#include "ir/sharding.h"
#include "ir/transforms/ordering.h"
#include "passes/offload/sides.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

bool isOffloaded(OffloadAttr offload, StateOp state) {
  // The runtime and the device's kernels use scalars all the time, and moving one saves nothing.
  if (mlir::cast<mlir::ShapedType>(state.getType()).getNumElements() == 1)
    return false;
  switch (state.getRole()) {
  case Role::optimizer:
    return offload.getOptimizer();
  case Role::gradient:
    return offload.getGradients() && isWeightGradient(state);
  case Role::parameter: // The parameters that ZeRO would share among all replicas of the model.
    return offload.getParameters() && !state->hasAttr(kUnsharded) &&
           replicaAxesOf(state) == meshOf(state).present(kReplicaAxes);
  default:
    return false;
  }
}

/// Transfers each op's operands to the memory space in which it runs.
class Mover {
public:
  void run(Function entry) {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(entry.front()))) {
      if (followsOperand(op)) {
        setPlace(op, placeOf(op->getOperand(0)));
        continue;
      }
      for (mlir::OpOperand& use : op->getOpOperands())
        use.set(bring(use.get(), op));
    }
    eraseDeadOps(entry.front());
  }

private:
  Value bring(Value value, Operation* user) {
    if (placeOf(value) == placeOf(user))
      return value;
    // A transfer for a write goes straight into the state, in the state's own order.
    if (mlir::isa<WriteOp>(user) && !isMadeAnywhere(sourceOf(value)))
      return send(value, user);
    const std::pair<Value, int> key = {value, user->hasAttr(kBackward)};
    if (const Value known = brought_.lookup(key))
      return known;
    Operation* op = value.getDefiningOp();
    const Value brought =
        followsOperand(op) || isMadeAnywhere(value) ? repeat(op, user) : send(value, user);
    return brought_[key] = brought;
  }

  Value repeat(Operation* op, Operation* user) {
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return bring(x, user); });
    Operation* copy = mlir::OpBuilder(user).clone(*op);
    copy->setOperands(operands);
    if (user->hasAttr(kBackward) && !operands.empty())
      kBackward.set(copy);
    setPlace(copy, placeOf(user));
    return copy->getResult(0);
  }

  /// A value that the device has computed is transferred at once, and any other when it is needed.
  static Value send(Value value, Operation* user) {
    Builder b(user->getLoc(), user);
    if (placeOf(value) == Place::device && value.getDefiningOp() &&
        !sourceOf(value).getDefiningOp<ReadOp>())
      b.setInsertionPointAfterValue(value);
    if (user->hasAttr(kBackward))
      b.addAttribute(kBackward);
    return transfer(b, value);
  }

  /// By value, and whether it is for the backward pass.
  llvm::DenseMap<std::pair<Value, int>, Value> brought_;
};

} // namespace

void offload(mlir::ModuleOp module) {
  if (!Target::of(module).hasOwnMemory)
    return;
  const OffloadAttr wanted = kOffload.of(module);
  const Symbols symbols(module);
  bool any = false;
  for (StateOp state : module.getOps<StateOp>()) {
    if (isOffloaded(wanted, state)) {
      setPlace(state, Place::host);
      any = true;
    }
  }
  if (!any)
    return;
  for (ReadOp read : collect<ReadOp>(module))
    setPlace(read, placeOf(symbols.state(read.getState())));
  for (WriteOp write : collect<WriteOp>(module))
    setPlace(write, placeOf(symbols.state(write.getState())));

  for (Function entry : module.getOps<Function>()) {
    chooseSides(entry, phaseOf(entry) == Phase::apply);
    Mover().run(entry);
  }
}

} // namespace ingot::passes
