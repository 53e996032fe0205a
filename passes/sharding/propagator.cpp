// Two sweeps. Forwards, an op follows its operands, in the way that moves the fewest elements.
// Backwards, an op that is still replicated follows its users if they all want the same parts, so
// that a rank draws only its own dropout mask and its own initial weights.

#include "passes/sharding/propagator.h"

namespace ingot::passes::sharding {

bool convertsFloats(Operation* op) {
  return mlir::isa<CastOp>(op) && isFloat(op->getOperand(0)) && isFloat(op->getResult(0));
}

bool givesPlainSum(Operation* op) {
  auto matmul = mlir::dyn_cast<MatmulOp>(op);
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  return !(matmul && matmul.getBias()) && !(reduce && reduce.getReducer() != Reducer::sum);
}

ArrayRef<int64_t> unflattenedShape(Value value) {
  SmallVector<Value> same = {value};
  while (!same.empty()) {
    const Value next = same.pop_back_val();
    if (rankOf(next) > 2 && shapeOf(next).back() == shapeOf(value).back())
      return shapeOf(next);
    for (Operation* user : next.getUsers())
      if (mlir::isa<ReshapeOp>(user) || convertsFloats(user))
        same.push_back(user->getResult(0));
  }
  return shapeOf(value);
}

SplitAttr sequenceSplit(Value value, MeshAxes axes) {
  const MeshAttr mesh = meshOf(value.getParentBlock()->getParentOp());
  const ArrayRef<int64_t> shape = unflattenedShape(value);
  const int64_t axis = shape.size() > 2 ? 1 : 0;
  if (shape.size() < 2 || shape[axis] < mesh.ranks(axes))
    return nullptr;
  const auto split = SplitAttr::get(value.getContext(), axes, axis, shape[axis]);
  return reshaped(split, shape, shapeOf(value), mesh);
}

mlir::Location lineOfModel(mlir::ModuleOp module) {
  for (Operation& op : llvm::reverse(*module.getBody()))
    if (!Origin::of(op.getLoc()).file.empty())
      return op.getLoc();
  return module.getLoc();
}

void Propagator::sweep() {
  for (Operation& op : entry.front())
    followOperands(&op);
  for (Operation& op : llvm::reverse(entry.front()))
    followUsers(&op);
}

void Propagator::adopt(Operation* op, const Scheme& scheme) {
  for (auto [result, split] : llvm::zip(op->getResults(), scheme.results))
    plan.splits[result] = split;
  plan.schemes[op] = scheme;
}

Scheme Propagator::cheapestScheme(Operation* op) {
  Scheme best = Scheme::replicated(op);
  std::optional<std::pair<bool, int64_t>> least;
  for (mlir::OpOperand& use : op->getOpOperands()) {
    const SplitAttr split = plan.splits.lookup(use.get());
    const auto scheme = split ? schemeTaking(use, split) : std::nullopt;
    const bool isSequence = bySequence.contains(use.get().getDefiningOp());
    // Rows of activations are fewer bytes to gather than what is picked from them is to add up.
    if (!scheme || (isSequence && scheme->partial && mlir::isa<GatherOp>(op)))
      continue;
    if (const std::pair cost(isSequence, movedBy(op, *scheme)); !least || cost < least) {
      least = cost;
      best = *scheme;
    }
  }
  if (least && least->first)
    bySequence.insert(op);
  return best;
}

/// The elements that would go through collectives. An all-reduce sends each twice.
int64_t Propagator::movedBy(Operation* op, const Scheme& scheme) const {
  int64_t moved = scheme.partial ? 2 * countOf(op->getResult(0)) : 0;
  for (auto [operand, wanted] : llvm::zip(op->getOperands(), scheme.operands))
    if (const SplitAttr held = plan.splits.lookup(operand); held && held != wanted)
      moved += countOf(operand);
  return moved;
}

void Propagator::followUsers(Operation* op) {
  auto isSplit = [&](Value result) { return plan.splits.lookup(result); };
  auto uses = op->getUses();
  auto use = llvm::find_if(uses, [&](mlir::OpOperand& own) { return wantedBy(own); });
  if (use == uses.end() || llvm::any_of(op->getResults(), isSplit))
    return;
  const auto result = mlir::cast<mlir::OpResult>(use->get());
  const SplitAttr wanted = wantedBy(*use);
  Changes changes;
  if (plan.schemes.at(op).partial) {
    if (servesAll(op, wanted, 0, changes))
      plan.splits[result] = wanted;
  } else if (auto scheme = schemeGiving(result, wanted);
             scheme && servesAll(op, scheme->results, lookahead_, changes)) {
    adopt(op, *scheme);
    for (const auto& [user, own] : changes)
      adopt(user, own);
  }
}

bool Propagator::servesAll(Operation* op, ArrayRef<SplitAttr> results, int lookahead,
                           Changes& changes) const {
  return llvm::all_of(op->getUses(), [&](mlir::OpOperand& use) {
    const SplitAttr split = results[mlir::cast<mlir::OpResult>(use.get()).getResultNumber()];
    if (wantedBy(use) == split)
      return true;
    // Indices and masks are small, and their users are better off without a collective.
    Operation* user = use.getOwner();
    if (lookahead == 0 || !split || !isFloat(use.get()) || scans.varies(user) ||
        llvm::any_of(plan.schemes.at(user).operands, [](SplitAttr own) { return own; }))
      return false;
    const std::optional<Scheme> scheme = schemeTaking(use, split);
    if (scheme)
      changes.emplace_back(user, *scheme);
    return scheme && (scheme->partial || servesAll(user, scheme->results, lookahead - 1, changes));
  });
}

} // namespace ingot::passes::sharding
