#include "ir/analysis/row_sparsity.h"

namespace ingot::ir {
namespace {

// A smaller table is quicker to update whole than to keep a list of its rows.
constexpr int64_t kFewestElements = 1 << 17;
constexpr int64_t kFewestRowsPerLookup = 8;
/// One task sums a row, and an i32 counts past the last row.
constexpr int64_t kWidestRow = 1 << 16;
constexpr int64_t kMostRows = 1 << 30;

ArrayRef<int64_t> shapeOfState(StateOp state) {
  return mlir::cast<mlir::ShapedType>(state.getType()).getShape();
}

bool isLargeTable(StateOp gradient) {
  const ArrayRef<int64_t> shape = shapeOfState(gradient);
  return isWeightGradient(gradient) && shape.size() == 2 && product(shape) >= kFewestElements &&
         shape[0] <= kMostRows && shape[1] <= kWidestRow;
}

bool looksUpFewRows(AccumulateOp sum) {
  int64_t lookups = 0;
  for (ScatterAddOp scatter : lookupsBehind(sum.getValue()))
    lookups += countOf(scatter.getIndices());
  return lookups > 0 && lookups * kFewestRowsPerLookup <= shapeOf(sum.getValue())[0];
}

} // namespace

SmallVector<ScatterAddOp> lookupsBehind(Value gradient) {
  SmallVector<ScatterAddOp> scatters;
  while (auto scatter = gradient.getDefiningOp<ScatterAddOp>()) {
    scatters.insert(scatters.begin(), scatter);
    gradient = scatter.getBase();
  }
  return splatOf(gradient) == 0.0 ? scatters : SmallVector<ScatterAddOp>();
}

IdleRows::IdleRows(Function apply, const Symbols& symbols, StateOp gradient)
    : symbols_(symbols), gradient_(gradient), rows_(shapeOfState(gradient)[0]) {
  for (Operation& op : apply.front())
    if (op.getNumResults() == 1)
      if (std::optional<Fact> fact = infer(&op))
        facts_[op.getResult(0)] = std::move(*fact);
}

IdleRows::Fact IdleRows::factOf(Value value) const {
  return facts_.lookup_or(value, Fact{.same = value});
}

std::optional<IdleRows::Fact> IdleRows::infer(Operation* op) const {
  const Value result = op->getResult(0);
  if (const std::optional<double> splat = splatOf(result))
    return Fact{splat, result, {}, /*holdsEverywhere=*/true};
  if (auto read = mlir::dyn_cast<ReadOp>(op)) {
    StateOp state = symbols_.state(read.getState());
    if (state == gradient_)
      return Fact{0, result};
    if (state.getRole() == Role::hyperparameter && state.fillValue() == 0 &&
        state.getKey().value_or("").ends_with("weight_decay"))
      return Fact{0, result, {state}, /*holdsEverywhere=*/true};
    return std::nullopt;
  }
  if (!mlir::isa<ReshapeOp, BroadcastOp, ReduceOp>(op))
    return inferArithmetic(op);
  const Value x = op->getOperand(0);
  Fact fact = factOf(x);
  fact.same = result;
  const auto hasRows = [&](Value value) { return rankOf(value) > 0 && shapeOf(value)[0] == rows_; };
  const bool keepsRows = fact.holdsEverywhere || (hasRows(x) && hasRows(result));
  const bool keepsNumber = mlir::isa<ReduceOp>(op) ? fact.number == 0.0 : fact.number.has_value();
  return keepsRows && keepsNumber ? std::optional(fact) : std::nullopt;
}

std::optional<IdleRows::Fact> IdleRows::inferArithmetic(Operation* op) const {
  if (!op->hasTrait<Pointwise>())
    return std::nullopt;
  const auto x = llvm::map_to_vector(op->getOperands(), [&](Value own) { return factOf(own); });
  const auto is = [&](unsigned operand, double number) { return x[operand].number == number; };
  // The result is as the operand `kept`, because of what the operand `cause` is.
  const auto as = [&](unsigned kept, unsigned cause) {
    Fact fact = x[kept];
    for (StateOp decay : x[cause].decays)
      if (!llvm::is_contained(fact.decays, decay))
        fact.decays.push_back(decay);
    fact.holdsEverywhere &= x[cause].holdsEverywhere;
    return fact;
  };

  if (mlir::isa<MulOp, FmaOp>(op) && (is(0, 0) || is(1, 0))) {
    const unsigned zero = is(0, 0) && (!is(1, 0) || x[0].decays.empty()) ? 0 : 1;
    return as(mlir::isa<FmaOp>(op) ? 2 : zero, zero);
  }
  if (mlir::isa<DivOp, NegOp, AbsOp, SqrtOp, CastOp>(op) && is(0, 0))
    return x[0];
  if ((mlir::isa<AddOp, SubOp>(op) && is(1, 0)) || (mlir::isa<MulOp>(op) && is(1, 1)))
    return as(0, 1);
  if ((mlir::isa<AddOp>(op) && is(0, 0)) || (mlir::isa<MulOp>(op) && is(0, 1)))
    return as(1, 0);
  if (auto compare = mlir::dyn_cast<CompareOp>(op);
      compare && is(0, 0) && is(1, 0) &&
      llvm::is_contained({Comparison::ne, Comparison::lt, Comparison::gt}, compare.getComparison()))
    return as(0, 1);
  if (!mlir::isa<SelectOp>(op))
    return std::nullopt;
  if (is(0, 0))
    return as(2, 0);
  auto first = x[1].same.getDefiningOp<ReadOp>();
  auto second = x[2].same.getDefiningOp<ReadOp>();
  if (first && second && first.getState() == second.getState())
    return as(1, 2);
  return std::nullopt;
}

bool IdleRows::isZero(Value value) const {
  const Fact fact = factOf(value);
  return fact.number == 0.0 && fact.decays.empty() && !fact.holdsEverywhere;
}

std::optional<IdleRows::Decays> IdleRows::leavesAlone(WriteOp write) const {
  const Fact fact = factOf(write.getValue());
  auto old = fact.same.getDefiningOp<ReadOp>();
  const bool isOld = old && old.getState() == write.getState();
  return isOld && shapeOf(old) == shapeOfState(gradient_) ? std::optional(fact.decays)
                                                          : std::nullopt;
}

SmallVector<StateOp> rowSparseGradients(Function apply, Symbols& symbols) {
  auto module = apply->getParentOfType<mlir::ModuleOp>();
  const llvm::StringRef step = stepOf(apply);
  // A trial of the update visits every row anyway.
  if (triesUpdate(module, step))
    return {};
  llvm::MapVector<StateOp, bool> isLookedUp;
  for (Function entry : entriesOf(module, Phase::accumulate))
    for (AccumulateOp sum : entry.getOps<AccumulateOp>())
      if (StateOp state = symbols.state(sum.getState());
          stepOf(entry) == step && isLargeTable(state))
        isLookedUp.insert({state, true}).first->second &= looksUpFewRows(sum);

  SmallVector<StateOp> gradients;
  for (auto [gradient, isSparse] : isLookedUp)
    if (isSparse)
      for (WriteOp write : apply.getOps<WriteOp>())
        if (write.getState() == kParameter.of(gradient).getValue() &&
            IdleRows(apply, symbols, gradient).leavesAlone(write))
          gradients.push_back(gradient);
  return gradients;
}

} // namespace ingot::ir
