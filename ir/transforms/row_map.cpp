#include "ir/transforms/row_map.h"

#include "ir/analysis/row_wise.h"
#include "ir/grouped.h"
#include "ir/transforms/ordering.h"

namespace ingot::ir {

RowMap::RowMap(Operation* start, int64_t count, const llvm::DenseMap<Value, Value>& batches,
               Value groups)
    : start_(start), count_(count), batches_(batches), vmap_(start, count, batches),
      groups_(groups), rows_(countOf(groups)) {
  vmap_.annotates = true;
}

Value RowMap::map(Value result, Value input, Value rows) {
  traced_ = shapeOf(input)[0];
  for (const Value placeholder : llvm::make_first_range(batches_))
    sources_[placeholder] = placeholder == input ? kInput : kExpert;
  made_[input] = rows;
  return mapBehind(result) ? rowsOf(result) : Value();
}

// In the order of the ops, so that the recursion stays shallow.
bool RowMap::mapBehind(mlir::ValueRange results) {
  llvm::DenseSet<Operation*> unseen;
  for (const Value result : results)
    if (result.getDefiningOp())
      unseen.insert(result.getDefiningOp());
  for (Operation* op = start_; op && !unseen.empty(); op = op->getNextNode()) {
    own_.insert(op);
    unseen.erase(op);
  }
  for (Operation* op : opsBehind(results, &own_)) {
    unsigned sources = mlir::isa<RandomOp>(op) ? kExpert : 0;
    for (const Value operand : op->getOperands())
      sources |= sources_.lookup(operand);
    for (const Value result : op->getResults())
      sources_[result] = sources;
    // A chain of reshapes may pass through a shape without rows.
    if ((sources & kInput) != 0 && !mlir::isa<ReshapeOp>(op) && !rowsOf(op->getResult(0)))
      return false;
  }
  return true;
}

Value RowMap::rowsOf(Value value) {
  if (const Value known = made_.lookup(value))
    return known;
  const Value rows = hasRows(value, traced_) ? mapped(value) : Value();
  if (!rows && !obstacle)
    obstacle = value;
  return made_[value] = rows;
}

Value RowMap::mapped(Value value) {
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value); argument && rowsOfArgument_)
    return rowsOfArgument_(argument);
  Operation* op = value.getDefiningOp();
  Builder b = op ? Builder::before(op) : Builder(value.getLoc(), start_);
  b.setInsertionPoint(start_->getBlock()->getTerminator());
  b.addAttribute(kRouted);
  const Dims shape = withRows(value, traced_, rows_);

  if (const std::optional<double> splat = splatOf(value))
    return b.constant(shape, elementOf(value), *splat);
  if (auto random = mlir::dyn_cast_or_null<RandomOp>(op); random && own_.contains(op))
    return b.apply<RandomOp>(typeOf(value).clone(shape), random.getStream(), random.getSite(),
                             Value());
  if ((sources_.lookup(value) & kInput) == 0) {
    const Value row = shapeOf(value)[0] == 1 ? value : repeatedRowOf(value);
    if (row)
      return repeated(b, row, shape);
  }
  if (!own_.contains(op))
    return {};
  if (mlir::isa<ReshapeOp>(op)) {
    Value source = op->getOperand(0);
    while (!hasRows(source, traced_) && source.getDefiningOp<ReshapeOp>())
      source = source.getDefiningOp()->getOperand(0);
    const Value rows = rowsOf(source);
    return rows ? b.reshape(rows, shape) : Value();
  }
  if (auto custom = mlir::dyn_cast<CustomDerivativeOp>(op))
    return derivative(b, custom);
  if (auto matmul = mlir::dyn_cast<MatmulOp>(op); matmul && rankOf(value) == 2)
    return product(b, matmul);
  return mapOp(b, value);
}

Value RowMap::mapOp(Builder& b, Value value) {
  Operation* op = value.getDefiningOp();
  const std::optional<llvm::SmallBitVector> byRows = rowOperandsOf(op, traced_);
  if (!byRows)
    return {};
  SmallVector<Value> operands;
  for (auto [position, operand] : llvm::enumerate(op->getOperands())) {
    if (!byRows->test(position) && sources_.lookup(operand) != 0)
      return {};
    if (!operands.emplace_back(byRows->test(position) ? rowsOf(operand) : operand))
      return {};
  }
  Operation* copy = b.clone(*op);
  b.annotate(copy);
  copy->setOperands(operands);
  for (auto [result, own] : llvm::zip(op->getResults(), copy->getResults())) {
    own.setType(typeOf(result).clone(withRows(result, traced_, rows_)));
    made_[result] = own;
  }
  return made_.at(value);
}

Value RowMap::product(Builder& b, MatmulOp op) {
  const Value bias = op.getBias();
  const unsigned ofWeight = sources_.lookup(op.getRhs());
  const unsigned sources = ofWeight | sources_.lookup(bias);
  if (sources == 0)
    return mapOp(b, op);
  const Value lhs = sources == kExpert && !rowsOfArgument_ ? rowsOf(op.getLhs()) : Value();
  if (!lhs)
    return {};
  const int64_t length = shapeOf(lhs)[0];
  const Grouped grouped = {
      .groups = groupsFor(b, length), .rows = length, .count = count_, .filled = length};
  const Term result = ofWeight == 0 ? b.matmul(lhs, op.getRhs())
                                    : grouped.matmul(b, lhs, vmap_.batched(op.getRhs()));
  return bias ? result + repeated(b, bias, shapeOf(result)) : result;
}

Value RowMap::repeated(Builder& b, Value value, ArrayRef<int64_t> shape) {
  if (sources_.lookup(value) == 0)
    return b.broadcast(value, shape);
  if (rowsOfArgument_)
    return {};
  const Value table = b.reshape(vmap_.batched(value), {count_, countOf(value)});
  const Value picked = b.apply<GatherOp>(typeOf(value).clone({shape[0], countOf(value)}), table,
                                         groupsFor(b, shape[0]));
  Dims each = {shape[0]};
  llvm::append_range(each, shapeOf(value).take_back(shape.size() - 1));
  return b.broadcast(b.reshape(picked, each), shape);
}

Value RowMap::groupsFor(Builder& b, int64_t length) const {
  if (length == rows_)
    return groups_;
  return b.reshape(b.broadcast(b.reshape(groups_, {rows_, 1}), {rows_, length / rows_}), {length});
}

// The new body is built beside the old one, whose arguments stay only if it needs them whole.
Value RowMap::derivative(Builder& b, CustomDerivativeOp op) {
  auto copy = mlir::cast<CustomDerivativeOp>(b.clone(*op));
  b.annotate(copy);
  for (mlir::OpOperand& use : copy->getOpOperands().take_front(1 + op.getInputs().size())) {
    const Value rows = rowsOf(use.get());
    if (!rows)
      return {};
    use.set(rows);
  }
  copy.getResult().setType(typeOf(copy.getValue()));

  mlir::Block& body = *copy.getBody();
  Builder front(op.getLoc(), &body.front());
  RowMap inside(Value(front.constant({}, front.getF32Type(), 0)).getDefiningOp(), count_, batches_,
                groups_);
  inside.traced_ = traced_;
  const Value oldGradient = body.getArgument(0);
  inside.sources_[oldGradient] = kInput;
  for (auto [argument, saved] : llvm::zip(body.getArguments().drop_front(), op.getSaved()))
    inside.sources_[argument] = sources_.lookup(saved);
  const Value gradient = body.insertArgument(1U, copy.getType(), oldGradient.getLoc());
  inside.made_[oldGradient] = gradient;
  constexpr unsigned kFirstSaved = 2;
  inside.rowsOfArgument_ = [&](mlir::BlockArgument argument) -> Value {
    const Value rows = rowsOf(op.getSaved()[argument.getArgNumber() - kFirstSaved]);
    if (!rows)
      return {};
    copy.getSavedMutable().append(rows);
    return body.addArgument(rows.getType(), rows.getLoc());
  };
  if (!inside.mapBehind(body.getTerminator()->getOperands()))
    return {};
  for (mlir::OpOperand& share : body.getTerminator()->getOpOperands()) {
    const Value rows = inside.rowsOf(share.get());
    if (!rows)
      return {};
    share.set(rows);
  }

  eraseDeadOps(body);
  for (unsigned position = body.getNumArguments(); position-- > kFirstSaved;) {
    if (body.getArgument(position).use_empty()) {
      body.eraseArgument(position);
      copy.getSavedMutable().erase(position - kFirstSaved);
    }
  }
  body.eraseArgument(0);
  return copy;
}

} // namespace ingot::ir
