#include "passes/sharding/expert/routed_rows.h"

#include "ir/analysis/row_wise.h"

namespace ingot::passes::sharding {
namespace {

Value pick(Builder& b, Value table, Value indices) {
  return b.apply<GatherOp>(typeOf(table).clone({countOf(indices), shapeOf(table)[1]}), table,
                           indices);
}

/// The tokens [T, 1, ...] of which the T k rows of `value` are k copies each, or null.
Value tokensRepeatedIn(Value value, int64_t rows) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getX();
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  if (!broadcast || rankOf(value) < 2 || product(shapeOf(value).take_front(2)) != rows)
    return {};
  Dims once(shapeOf(value));
  once[1] = 1;
  return shapeOf(broadcast.getX()) == ArrayRef(once) ? Value(broadcast.getX()) : Value();
}

} // namespace

bool widens(Operation* op) {
  return mlir::isa_and_nonnull<CastOp>(op) && isHalf(elementOf(op->getOperand(0)));
}

void RoutedRows::rewrite(mlir::Block& entry) {
  const auto isReplaced = [&](Value value) { return replaced_.contains(value); };
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(entry))) {
    const bool follows = llvm::any_of(op->getOperands(), isReplaced);
    if (!follows && !llvm::is_contained(op->getOperands(), groups_))
      continue;
    Builder b = Builder::before(op);
    if (isOwnProduct(op) || (follows && (op->hasAttr(kRouted) || widens(op)) && isRowWise(op))) {
      rebuild(b, op);
      replaced_.insert_range(op->getResults());
      continue;
    }
    for (mlir::OpOperand& use : op->getOpOperands())
      if (isReplaced(use.get()))
        use.set(returned(b, use.get()));
    if (sumsByGroup(op))
      visitSum(op);
  }
}

bool RoutedRows::isOwnProduct(Operation* op) const {
  auto product = mlir::dyn_cast<GroupedMatmulOp>(op);
  return product && !product.getSorted() && product.getGroups() == groups_ &&
         shapeOf(product.getRhs())[0] == count_ && hasParts(product.getRhs());
}

bool RoutedRows::isOwnLookup(Operation* op) const {
  auto gather = mlir::dyn_cast_or_null<GatherOp>(op);
  return gather && gather.getIndices() == groups_ && shapeOf(gather.getTable())[0] == count_ &&
         hasParts(gather.getTable());
}

bool RoutedRows::sumsByGroup(Operation* op) const {
  if (auto outer = mlir::dyn_cast_or_null<GroupedOuterOp>(op))
    return !outer.getSorted() && outer.getGroups() == groups_ && shapeOf(outer)[0] == count_;
  auto scatter = mlir::dyn_cast_or_null<ScatterAddOp>(op);
  return scatter && op->hasAttr(kRouted) && scatter.getIndices() == groups_ &&
         shapeOf(scatter)[0] == count_ && splatOf(scatter.getBase()) == 0.0;
}

bool RoutedRows::isRowWise(Operation* op) const {
  const std::optional<llvm::SmallBitVector> byRows = rowOperandsOf(op, rows());
  return byRows && llvm::all_of(op->getOpOperands(), [&](mlir::OpOperand& use) {
           return byRows->test(use.getOperandNumber()) ||
                  (!replaced_.contains(use.get()) && isShared(use.get()));
         });
}

bool RoutedRows::isMadeAgain(Operation* op) const {
  if (isOwnLookup(op))
    return true;
  if (!mlir::isa_and_nonnull<View, CastOp>(op) || !isRowWise(op))
    return false;
  // Rows move in their narrowest type, and with no copies of an element.
  if (widens(op) || mlir::isa<BroadcastOp>(op))
    return true;
  return isMadeAgain(op->getOperand(0).getDefiningOp());
}

const RoutedRows::Route& RoutedRows::route(Builder& b) {
  if (!route_)
    route_ = plan(b);
  return *route_;
}

Value RoutedRows::moved(Builder& b, Value value) {
  if (const Value known = moved_.lookup(value))
    return known;
  const Value result = move(b, value);
  return moved_[value] = result;
}

Value RoutedRows::move(Builder& b, Value value) {
  const Value sources = route(b).sources;
  const Dims shape = withRows(value, rows(), countOf(sources));
  if (const std::optional<double> splat = splatOf(value))
    return b.constant(shape, elementOf(value), *splat);
  if (const Value row = repeatedRowOf(value); row && !replaced_.contains(row) && isShared(row))
    return b.broadcast(row, shape);
  if (Operation* op = value.getDefiningOp(); isMadeAgain(op)) {
    rebuild(b, op);
    return moved_.at(value);
  }
  const int64_t width = countOf(value) / rows();
  Value picked;
  if (const Value tokens = tokensRepeatedIn(value, rows())) {
    const int64_t count = shapeOf(tokens)[0];
    const Value copies = b.like(sources, static_cast<double>(rows()) / static_cast<double>(count));
    picked = pick(b, b.reshape(tokens, {count, width}), b.apply<QuotientOp>(sources, copies));
  } else {
    picked = pick(b, b.reshape(value, {rows(), width}), sources);
  }
  return b.reshape(exchange(b, picked), shape);
}

void RoutedRows::rebuild(Builder& b, Operation* op) {
  const Route& own = route(b);
  if (isOwnProduct(op)) {
    const Value lhs = moved(b, op->getOperand(0));
    const Value matrices = partsOf(returned(b, op->getOperand(1)));
    moved_[op->getResult(0)] = own.product.matmul(b, lhs, matrices, elementOf(op->getResult(0)));
    return;
  }
  SmallVector<Value> operands;
  if (isOwnLookup(op)) {
    operands = {partsOf(op->getOperand(0)), own.groups};
  } else {
    const llvm::SmallBitVector byRows = *rowOperandsOf(op, rows());
    for (auto [position, operand] : llvm::enumerate(op->getOperands()))
      operands.push_back(byRows.test(position) ? moved(b, operand) : operand);
  }
  Operation* copy = b.clone(*op);
  copy->setOperands(operands);
  copy->setDiscardableAttrs(b.getDictionaryAttr({}));
  b.annotate(copy);
  for (auto [result, same] : llvm::zip(op->getResults(), copy->getResults())) {
    same.setType(typeOf(result).clone(withRows(result, rows(), countOf(own.sources))));
    moved_[result] = same;
  }
}

Value RoutedRows::returned(Builder& b, Value value) {
  if (!replaced_.contains(value))
    return value;
  if (const Value known = returned_.lookup(value))
    return known;
  const Value there = moved_.at(value);
  Value back;
  if (Operation* op = value.getDefiningOp(); widens(op)) {
    back = b.cast(returned(b, op->getOperand(0)), elementOf(value));
  } else {
    const Value matrix = b.reshape(there, {countOf(route(b).sources), countOf(value) / rows()});
    back = b.reshape(pick(b, exchange(b, matrix), route(b).places), shapeOf(value));
  }
  moved_[back] = there;
  return returned_[value] = back;
}

Value RoutedRows::sumOfMoved(Operation* op) {
  Builder b = Builder::before(op);
  const Route& own = route(b);
  if (auto scatter = mlir::dyn_cast<ScatterAddOp>(op)) {
    const Value zeros = b.constant({own.product.count, shapeOf(scatter)[1]}, b.getF32Type(), 0);
    return b.apply<ScatterAddOp>(zeros.getType(), zeros, own.groups,
                                 moved(b, scatter.getUpdates()));
  }
  auto outer = mlir::cast<GroupedOuterOp>(op);
  auto transpose = outer.getLhs().getDefiningOp<TransposeOp>();
  const Value left = transpose ? Value(transpose.getX()) : b.transpose(outer.getLhs());
  const Value columns = b.transpose(moved(b, left));
  return own.product.outer(b, columns, moved(b, outer.getRhs()), elementOf(outer));
}

} // namespace ingot::passes::sharding
