#include "passes/sharding/expert/dispatcher.h"

namespace ingot::passes::sharding {
namespace {

bool isLookup(Operation* op) { return mlir::isa<GatherOp, ScatterAddOp>(op); }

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

Builder builderAt(Value value) {
  Operation* op = value.getDefiningOp();
  return op ? Builder::before(op) : builderAfter(value);
}

} // namespace

Dispatcher::Dispatcher(Symbols& symbols, Function entry, int64_t experts)
    : experts_(experts), ranks_(meshOf(entry).getExpert()), localExperts_(experts / ranks_),
      rewriter_(symbols, std::bind_front(&Dispatcher::localScheme, this)) {
  varying_.insert_range(entry.getArguments());
  auto varies = [&](Value value) { return varying_.contains(value); };
  auto isWeightOrFixed = [&](Value value) { return weights_.contains(value) || !varies(value); };
  for (Operation& op : entry.front()) {
    if (auto read = mlir::dyn_cast<ReadOp>(op)) {
      const llvm::StringRef state = read.getState();
      if (isOfExperts(symbols.state(state)))
        weights_.insert(read);
      if (symbols.state(state)->hasAttr(kExperts) || state == kRandomStream || state == kRank)
        varying_.insert(read);
    } else if (llvm::any_of(op.getOperands(), varies)) {
      varying_.insert_range(op.getResults());
      // A broadcast is left for later, so that each source gets a copy of only the small operand.
      if (llvm::all_of(op.getOperands(), isWeightOrFixed) && !mlir::isa<BroadcastOp>(op) &&
          worksByExpert(&op))
        weights_.insert_range(op.getResults());
    }
    if (llvm::none_of(op.getResults(), varies))
      same_.insert_range(op.getResults());
  }
}

void Dispatcher::sendRoutedRows(mlir::Block& entry) {
  llvm::MapVector<Value, Grouped> mixtures;
  for (GroupedMatmulOp product : entry.getOps<GroupedMatmulOp>())
    if (isWeight(product.getRhs()) && shapeOf(product.getRhs())[0] == experts_)
      mixtures.try_emplace(product.getGroups(), *Grouped::of(product));
  for (const Grouped& first : llvm::make_second_range(mixtures))
    sent_.emplace_back(first, *this).rewrite(entry);
}

bool Dispatcher::isOfExperts(Operation* op) const {
  auto count = op ? kExperts.of(op) : nullptr;
  return count && count.getInt() == experts_;
}

// Passes hand the attribute on to ops of every kind, so it is only a wish.
bool Dispatcher::runsDispatched(Operation* op) const {
  if (!isOfExperts(op) || op->getNumResults() == 0 || !hasParts(op->getResult(0)) ||
      weights_.contains(op->getResult(0)))
    return false;
  if (isLookup(op))
    return isOfExperts(op->getOperand(1).getDefiningOp());
  return mlir::isa<RandomOp>(op) || worksByExpert(op);
}

SplitAttr Dispatcher::splitOf(Value value) const {
  const int64_t length = shapeOf(value).front();
  return SplitAttr::get(value.getContext(), MeshAxes::expert, 0, length, length / ranks_);
}

Dims Dispatcher::regrouped(Value value, int64_t first, int64_t second) const {
  Dims shape = {first, second, shapeOf(value).front() / experts_};
  llvm::append_range(shape, shapeOf(value).drop_front());
  return shape;
}

bool Dispatcher::worksByExpert(Operation* op) const {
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

Scheme Dispatcher::schemeByExpert(Operation* op) const {
  auto split = [&](Value value) { return splitOf(value); };
  return {llvm::map_to_vector<3>(op->getOperands(), split),
          llvm::map_to_vector<1>(op->getResults(), split)};
}

std::optional<Scheme> Dispatcher::localScheme(mlir::OpResult result, SplitAttr split) const {
  Operation* op = result.getOwner();
  if (worksByExpert(op) || (mlir::isa<ReadOp>(op) && weights_.contains(result)))
    return schemeByExpert(op);
  auto random = mlir::dyn_cast<RandomOp>(op);
  if (!random && !splatOf(result) && !mlir::isa<IotaOp>(op) && !repeatsForAll(op))
    return std::nullopt;
  Scheme scheme = Scheme::replicated(op);
  scheme.results = {split};
  if (random && random.getPositions())
    scheme.operands.back() = split;
  else if (random && countOf(random) - 1 > INT32_MAX)
    mlir::emitError(op->getLoc()) << "cannot spread the random tensor " << describe(shapeOf(random))
                                  << ": it has over 2^31 elements";
  return scheme;
}

Value Dispatcher::dispatched(Value value) {
  if (!dispatched_.contains(value))
    dispatched_.try_emplace(value, dispatch(value));
  return dispatched_.at(value);
}

Value Dispatcher::dispatch(Value value) {
  Operation* op = value.getDefiningOp();
  Builder b = builderAt(value);
  if (splatOf(value) || (repeatsForAll(op) && !varying_.contains(value)))
    return value;
  if (weights_.contains(value)) {
    const Value once = b.reshape(local(value), regrouped(value, localExperts_, 1));
    return b.reshape(b.broadcast(once, regrouped(value, localExperts_, ranks_)), shapeOf(value));
  }
  // Tokens are widened where they arrive.
  if (!runsDispatched(op) && !widens(op)) {
    const Value sent = b.reshape(value, regrouped(value, ranks_, localExperts_));
    return b.reshape(swapLeading(b, allToAll(b, sent, MeshAxes::expert)), shapeOf(value));
  }
  if (auto random = mlir::dyn_cast<RandomOp>(op))
    return dispatchRandom(b, random);
  if (auto matmul = mlir::dyn_cast<MatmulOp>(op); matmul && rankOf(value) == 3 &&
                                                  shapeOf(value).front() == experts_ &&
                                                  weights_.contains(matmul.getRhs())) {
    const Value rows = joinedRows(b, matmul.getLhs());
    return b.reshape(b.matmul(rows, local(matmul.getRhs()), {}, elementOf(value)), shapeOf(value));
  }
  SmallVector<Value> operands;
  for (mlir::OpOperand& use : op->getOpOperands())
    operands.push_back(isLookup(op) && use.getOperandNumber() == 1 ? dispatchIndices(b, op)
                                                                   : dispatched(use.get()));
  const SmallVector<Value> copies = rewriter_.localCopy(b, op, Scheme::replicated(op), operands);
  for (auto [result, copy] : llvm::zip(op->getResults(), copies))
    dispatched_[result] = copy;
  return copies.front();
}

Value Dispatcher::joinedRows(Builder& b, Value value) {
  const ArrayRef<int64_t> shape = shapeOf(value);
  return b.reshape(dispatched(value), {localExperts_, ranks_ * shape[1], shape[2]});
}

/// Each source's random numbers are made on the experts' rank, from that source's stream.
Value Dispatcher::dispatchRandom(Builder& b, RandomOp random) {
  const Value stream = random.getStream();
  Builder first = builderAt(stream);
  const Value streams = allGather(first, stream, MeshAxes::expert);
  auto own = local(random).getDefiningOp<RandomOp>();
  SmallVector<Value> pieces;
  for (const int64_t source : llvm::seq(ranks_)) {
    const Value key = b.reshape(b.slice(streams, 0, source, 1), shapeOf(stream));
    const Value numbers = b.apply<RandomOp>(own.getType(), key, own.getSite(), own.getPositions());
    pieces.push_back(b.reshape(numbers, regrouped(random, localExperts_, 1)));
  }
  return b.reshape(b.concat(pieces, 1), shapeOf(random));
}

/// The experts' tables lie end to end. That of expert (position L + l) from source s is now the
/// table (l N + s). An index of -1, for a row on another tensor-parallel rank, stays as it is.
Value Dispatcher::dispatchIndices(Builder& b, Operation* lookup) {
  const Value indices = lookup->getOperand(1);
  const Dims shape = regrouped(indices, localExperts_, ranks_);
  const Term position = b(rewriter_.position(b, MeshAxes::expert));
  const Term now = b.iota(shape, 0) * static_cast<double>(ranks_) + b.iota(shape, 1);
  const Term before = b.iota(shape, 0) + position * static_cast<double>(localExperts_);
  const int64_t rows = shapeOf(lookup->getOperand(0)).front() / experts_;
  const Term shift = (now - before) * static_cast<double>(rows);
  const Value old = b.reshape(dispatched(indices), shape);
  const Value isForeign = b.compare(Comparison::lt, old, 0.0);
  return b.reshape(b.select(isForeign, old, shift + old), shapeOf(indices));
}

Value Dispatcher::summed(Value value) {
  if (const Value known = summed_.lookup(value))
    return known;
  Operation* op = value.getDefiningOp();
  Builder b = builderAt(value);
  Value sum;
  const auto sent = llvm::find_if(sent_, [&](const SentRows& own) { return own.sumsByGroup(op); });
  if (sent != sent_.end()) {
    sum = sent->sumOfMoved(op);
  } else if (worksByExpert(op) && mlir::isa<View, ConcatOp, AddOp>(op)) {
    const auto sums = llvm::map_to_vector(op->getOperands(), [&](Value x) { return summed(x); });
    sum = rewriter_.localCopy(b, op, schemeByExpert(op), sums).front();
  } else if (auto matmul = value.getDefiningOp<MatmulOp>();
             matmul && runsDispatched(op) && rankOf(value) == 3 && shapeOf(value)[0] == experts_) {
    // One product over all sources' tokens. The left operand is usually tokens, transposed.
    const ArrayRef<int64_t> left = shapeOf(matmul.getLhs());
    const Value tokens = b.transpose(dispatched(matmul.getLhs()));
    const Value lhs = b.transpose(b.reshape(tokens, {localExperts_, ranks_ * left[2], left[1]}));
    sum = b.matmul(lhs, joinedRows(b, matmul.getRhs()), {}, elementOf(value));
  } else {
    const Value bySource = b.reshape(dispatched(value), regrouped(value, localExperts_, ranks_));
    sum = b.reshape(b.reduce(Reducer::sum, bySource, {1}),
                    splitOf(value).localShape(shapeOf(value), meshOf(b)));
  }
  return summed_[value] = sum;
}

Value Dispatcher::combined(Value value) {
  Builder b = builderAt(value);
  const Value bySource = b.reshape(dispatched(value), regrouped(value, localExperts_, ranks_));
  return b.reshape(allToAll(b, swapLeading(b, bySource), MeshAxes::expert), shapeOf(value));
}

} // namespace ingot::passes::sharding
