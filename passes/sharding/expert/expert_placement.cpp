#include "passes/sharding/expert/expert_placement.h"

#include "ir/transforms/vmap.h"

namespace ingot::passes {
namespace {

bool isLookup(Operation* op) { return mlir::isa<GatherOp, ScatterAddOp>(op); }

bool widens(Operation* op) {
  return mlir::isa_and_nonnull<CastOp>(op) && isHalf(elementOf(op->getOperand(0)));
}

/// A broadcast that gives all experts the same.
bool repeatsForAll(Operation* op) {
  return mlir::isa_and_nonnull<BroadcastOp>(op) && shapeOf(op->getOperand(0)).front() == 1;
}

/// (a, b, ...) -> (b, a, ...)
Term swapLeading(Builder& b, Value x) {
  auto order = llvm::to_vector(llvm::seq(rankOf(x)));
  std::swap(order[0], order[1]);
  return b.transpose(x, order);
}

} // namespace

ExpertPlacement::ExpertPlacement(Symbols& symbols, Function entry, RankGroup group, int64_t experts)
    : symbols_(symbols), entry_(entry), group_(group), experts_(experts),
      local_(experts / group.size) {
  varying_.insert_range(entry.getArguments());
  auto varies = [&](Value value) { return varying_.contains(value); };
  auto isWeight = [&](Value value) { return weights_.contains(value); };
  for (Operation& op : entry.front()) {
    if (auto read = mlir::dyn_cast<ReadOp>(op)) {
      const llvm::StringRef state = read.getState();
      if (isSplit(state))
        weights_.insert(read);
      if (symbols.state(state)->hasAttr(kExperts) || state == kRandomStream || state == kRank)
        varying_.insert(read);
    } else if (llvm::any_of(op.getOperands(), varies)) {
      varying_.insert_range(op.getResults());
      // A broadcast is left for later, so that the small operand is what each source gets a copy
      // of.
      if (llvm::all_of(op.getOperands(), [&](Value x) { return isWeight(x) || !varies(x); }) &&
          !mlir::isa<BroadcastOp>(op) && worksByPart(&op))
        weights_.insert_range(op.getResults());
    }
  }
}

bool ExpertPlacement::isSplit(llvm::StringRef state) const {
  return isMarked(symbols_.state(state));
}

bool ExpertPlacement::isMarked(Operation* op) const {
  auto mark = op ? kExperts.of(op) : nullptr;
  return mark && mark.getInt() == experts_;
}

bool ExpertPlacement::hasParts(Value value) const {
  return rankOf(value) > 0 && shapeOf(value).front() % experts_ == 0;
}

bool ExpertPlacement::worksByPart(Operation* op) const {
  auto inParts = [&](Value value) { return hasParts(value); };
  if (!op || op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), inParts) ||
      !llvm::all_of(op->getResults(), inParts))
    return false;
  if (mlir::isa<ReshapeOp, AllReduceOp>(op))
    return true;
  auto primitive = mlir::dyn_cast<Primitive>(op);
  if (!primitive)
    return false;
  DimensionRule rule = primitive.dimensionRule();
  const int leading = rule.results.front().front();
  return leading != DimensionRule::kAlone &&
         llvm::all_of(llvm::concat<DimensionRule::Axes>(rule.operands, rule.results),
                      [&](const DimensionRule::Axes& axes) { return axes.front() == leading; });
}

// Passes hand a mark on to ops of every kind, so it is only a wish.
bool ExpertPlacement::runsAway(Operation* op) const {
  if (!isMarked(op) || op->getNumResults() == 0 || !hasParts(op->getResult(0)) ||
      weights_.contains(op->getResult(0)))
    return false;
  if (isLookup(op))
    return isMarked(op->getOperand(1).getDefiningOp());
  return mlir::isa<RandomOp>(op) || worksByPart(op);
}

Dims ExpertPlacement::regrouped(Value value, int64_t first, int64_t second) const {
  Dims shape = {first, second, shapeOf(value).front() / experts_};
  llvm::append_range(shape, shapeOf(value).drop_front());
  return shape;
}

mlir::RankedTensorType ExpertPlacement::ownType(Value value) const {
  Dims shape(shapeOf(value));
  shape.front() /= group_.size;
  return typeOf(value).clone(shape);
}

Builder ExpertPlacement::builderAt(Value value) const {
  Operation* op = value.getDefiningOp();
  return op ? Builder::before(op) : Builder(value.getLoc(), &value.getParentBlock()->front());
}

Value ExpertPlacement::position() {
  Builder b(entry_.getLoc(), &entry_.front().front());
  if (!position_)
    position_ = positionIn(b, symbols_, group_);
  return position_;
}

Value ExpertPlacement::cloneInto(Copies& copies, Operation* op, ArrayRef<Value> operands) {
  Operation* clone = Builder::before(op).clone(*op);
  clone->setOperands(operands);
  for (auto [result, copy] : llvm::zip(op->getResults(), clone->getResults())) {
    if (&copies != &away_)
      copy.setType(ownType(result));
    copies[result] = copy;
  }
  return clone->getResult(0);
}

Value ExpertPlacement::own(Value value) {
  if (!own_.contains(value))
    own_.try_emplace(value, makeOwn(value));
  return own_.at(value);
}

Value ExpertPlacement::makeOwn(Value value) {
  Operation* op = value.getDefiningOp();
  Builder b = builderAt(value);
  const mlir::RankedTensorType type = ownType(value);
  const int64_t count = type.getNumElements();
  if (const std::optional<double> splat = splatOf(value))
    return b.constant(type.getShape(), elementOf(value), *splat);
  if (auto read = value.getDefiningOp<ReadOp>(); read && isSplit(read.getState()))
    return b.apply<ReadOp>(type, read.getState());
  if (mlir::isa_and_nonnull<IotaOp>(op))
    return b.apply<IotaOp>(type) + b(position()) * static_cast<double>(count);
  if (auto random = value.getDefiningOp<RandomOp>())
    return b.apply<RandomOp>(type, random.getStream(), random.getSite(), ownPositions(b, random));
  if (repeatsForAll(op))
    return b.broadcast(op->getOperand(0), type.getShape());
  if (worksByPart(op))
    return cloneInto(own_, op,
                     llvm::map_to_vector(op->getOperands(), [&](Value x) { return own(x); }));
  const Value byRank = b.reshape(value, {group_.size, count});
  const Value row = b.apply<GatherOp>(type.clone({1, count}), byRank, b.reshape(position(), {1}));
  return b.reshape(row, type.getShape());
}

Value ExpertPlacement::ownPositions(Builder& b, RandomOp random) {
  if (const Value positions = random.getPositions())
    return own(positions);
  if (countOf(random) - 1 > INT32_MAX)
    mlir::emitError(random.getLoc()) << "cannot spread the random tensor "
                                     << describe(shapeOf(random)) << ": it has over 2^31 elements";
  const auto type = ownType(random).clone(b.getI32Type());
  return b.apply<IotaOp>(type) + b(position()) * static_cast<double>(type.getNumElements());
}

Value ExpertPlacement::away(Value value) {
  if (!away_.contains(value))
    away_.try_emplace(value, makeAway(value));
  return away_.at(value);
}

Value ExpertPlacement::makeAway(Value value) {
  Operation* op = value.getDefiningOp();
  Builder b = builderAt(value);
  if (splatOf(value) || (repeatsForAll(op) && !varying_.contains(value)))
    return value;
  if (weights_.contains(value)) {
    const Value once = b.reshape(own(value), regrouped(value, local_, 1));
    return b.reshape(b.broadcast(once, regrouped(value, local_, group_.size)), shapeOf(value));
  }
  // Tokens are widened where they arrive.
  if (!runsAway(op) && !widens(op)) {
    const Value sent = b.reshape(value, regrouped(value, group_.size, local_));
    return b.reshape(swapLeading(b, allToAll(b, sent, group_)), shapeOf(value));
  }
  if (auto random = mlir::dyn_cast<RandomOp>(op))
    return randomAway(b, random);
  if (auto matmul = mlir::dyn_cast<MatmulOp>(op); matmul && rankOf(value) == 3 &&
                                                  shapeOf(value).front() == experts_ &&
                                                  weights_.contains(matmul.getRhs())) {
    const Value rows = joinedRows(b, matmul.getLhs());
    return b.reshape(b.matmul(rows, own(matmul.getRhs()), {}, elementOf(value)), shapeOf(value));
  }
  SmallVector<Value> operands;
  for (mlir::OpOperand& use : op->getOpOperands())
    operands.push_back(isLookup(op) && use.getOperandNumber() == 1 ? indicesAway(b, op)
                                                                   : away(use.get()));
  return cloneInto(away_, op, operands);
}

Value ExpertPlacement::joinedRows(Builder& b, Value value) {
  return b.reshape(away(value), {local_, group_.size * shapeOf(value)[1], shapeOf(value)[2]});
}

/// Each source's numbers are made here, from that source's stream.
Value ExpertPlacement::randomAway(Builder& b, RandomOp random) {
  const Value stream = random.getStream();
  Builder first = builderAt(stream);
  const Value streams = allGather(first, stream, group_);
  const Value positions = ownPositions(b, random);
  SmallVector<Value> pieces;
  for (const int64_t source : llvm::seq(group_.size)) {
    const Value key = b.reshape(b.slice(streams, 0, source, 1), shapeOf(stream));
    const Value numbers = b.apply<RandomOp>(ownType(random), key, random.getSite(), positions);
    pieces.push_back(b.reshape(numbers, regrouped(random, local_, 1)));
  }
  return b.reshape(b.concat(pieces, 1), shapeOf(random));
}

/// The experts' tables lie end to end, and that of expert e = position L + l is now number l N + s.
Value ExpertPlacement::indicesAway(Builder& b, Operation* lookup) {
  const Value indices = lookup->getOperand(1);
  const Dims shape = regrouped(indices, local_, group_.size);
  const Term now = b.iota(shape, 0) * static_cast<double>(group_.size) + b.iota(shape, 1);
  const Term before = b.iota(shape, 0) + b(position()) * static_cast<double>(local_);
  const int64_t rows = shapeOf(lookup->getOperand(0)).front() / experts_;
  const Value moved = (now - before) * static_cast<double>(rows) + b.reshape(away(indices), shape);
  return b.reshape(moved, shapeOf(indices));
}

Value ExpertPlacement::summed(Value value) {
  if (const Value known = summed_.lookup(value))
    return known;
  Operation* op = value.getDefiningOp();
  if (worksByPart(op) && mlir::isa<View, ConcatOp, AddOp>(op))
    return cloneInto(summed_, op,
                     llvm::map_to_vector(op->getOperands(), [&](Value x) { return summed(x); }));
  Builder b = builderAt(value);
  Value sum;
  if (auto matmul = value.getDefiningOp<MatmulOp>();
      matmul && runsAway(op) && rankOf(value) == 3 && shapeOf(value).front() == experts_) {
    // One product over all sources' tokens. The left operand is usually tokens, transposed.
    const ArrayRef<int64_t> left = shapeOf(matmul.getLhs());
    const Value tokens =
        b.reshape(b.transpose(away(matmul.getLhs())), {local_, group_.size * left[2], left[1]});
    const Value lhs = b.transpose(tokens);
    sum = b.matmul(lhs, joinedRows(b, matmul.getRhs()), {}, elementOf(value));
  } else {
    const Value bySource = b.reshape(away(value), regrouped(value, local_, group_.size));
    sum = b.reshape(b.reduce(Reducer::sum, bySource, {1}), ownType(value).getShape());
  }
  return summed_[value] = sum;
}

Value ExpertPlacement::broughtHome(Value value) {
  Builder b = builderAt(value);
  const Value sent = swapLeading(b, b.reshape(away(value), regrouped(value, local_, group_.size)));
  return b.reshape(allToAll(b, sent, group_), shapeOf(value));
}

Value ExpertPlacement::gathered(Value value) {
  Builder b = builderAt(value);
  return b.reshape(allGather(b, own(value), group_), shapeOf(value));
}

} // namespace ingot::passes
