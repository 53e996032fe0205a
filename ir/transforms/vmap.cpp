#include "ir/transforms/vmap.h"

#include "ir/transforms/sliding.h"

namespace ingot::ir {
namespace {

/// [E, n, ...] as [E n, ...]
Dims foldedShape(Value batch) {
  Dims shape(shapeOf(batch).drop_front());
  shape.front() *= shapeOf(batch).front();
  return shape;
}

/// `indices` [E, M] into tables of `rows` that lie end to end. A bad index becomes -1, so that it
/// names no row of the next expert.
Value intoJoinedTables(Builder& b, Value indices, int64_t rows) {
  const auto height = static_cast<double>(rows);
  const Value notBelow = b.compare(Comparison::ge, indices, 0.0);
  const Value isGood = b.apply<AndOp>(notBelow, b.compare(Comparison::lt, indices, height));
  const Value joined = b.iota(shapeOf(indices), 0) * height + indices;
  return b.select(isGood, joined, b.like(indices, -1));
}

} // namespace

Value Vmap::batched(Value root) {
  SmallVector<Operation*> ops;
  for (Operation* op = start_; op != root.getDefiningOp() && op->getNextNode();)
    ops.push_back(op = op->getNextNode());
  llvm::DenseSet<Operation*> reached;
  auto reach = [&](Value value) {
    if (!known(value))
      reached.insert(value.getDefiningOp());
  };
  reach(root);
  for (Operation* op : llvm::reverse(ops))
    if (reached.contains(op))
      llvm::for_each(op->getOperands(), reach);
  llvm::erase_if(ops, [&](Operation* op) { return !reached.contains(op); });

  auto differs = [&](Value value) { return inDerivative_ || known(value); };
  for (Operation* op : ops)
    if (mlir::isa<RandomOp>(op) || llvm::any_of(op->getOperands(), differs))
      batchOp(op);
  return operand(root);
}

Value Vmap::operand(Value value) {
  if (const Value batch = known(value))
    return batch;
  Builder b(value.getLoc(), start_->getBlock()->getTerminator());
  const ArrayRef<int64_t> shape = batchedType(value).getShape();
  const std::optional<double> splat = splatOf(value);
  return splat ? b.constant(shape, elementOf(value), *splat) : b.broadcast(value, shape);
}

Builder Vmap::builderLike(Operation* op) const {
  Builder b = Builder::before(op);
  b.setInsertionPoint(start_->getBlock()->getTerminator());
  if (annotates)
    b.addAttribute(kExperts, b.getI64IntegerAttr(count_));
  return b;
}

mlir::RankedTensorType Vmap::batchedType(Value value) const {
  Dims shape = {count_};
  llvm::append_range(shape, shapeOf(value));
  return typeOf(value).clone(shape);
}

void Vmap::batchOp(Operation* op) {
  Builder b = builderLike(op);
  const Value result = op->getResult(0);
  const Batching rule = mlir::cast<Primitive>(op).batching();
  if (rule == Batching::newAxis) {
    withNewAxis(b, op).shiftAxes();
  } else if (rule == Batching::intoRows || rule == Batching::intoTable) {
    foldIntoRows(b, op, rule);
  } else if (rule == Batching::intoGroups) {
    foldIntoGroups(op);
  } else if (auto matmul = mlir::dyn_cast<MatmulOp>(op)) {
    bind(result, product(b, matmul));
  } else if (auto random = mlir::dyn_cast<RandomOp>(op)) {
    bind(result,
         b.apply<RandomOp>(batchedType(result), random.getStream(), random.getSite(), Value()));
  } else if (mlir::isa<CustomDerivativeOp>(op)) {
    batchDerivative(mlir::cast<CustomDerivativeOp>(*withNewAxis(b, op)));
  } else {
    llvm::reportFatalInternalError("vmap has no rule for " + op->getName().getStringRef());
  }
}

Primitive Vmap::withNewAxis(Builder& b, Operation* op) {
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return operand(x); });
  Operation* copy = b.clone(*op);
  b.annotate(copy);
  copy->setOperands(operands);
  copy->getResult(0).setType(batchedType(op->getResult(0)));
  bind(op->getResult(0), copy->getResult(0));
  return mlir::cast<Primitive>(copy);
}

Value Vmap::product(Builder& b, MatmulOp op) {
  const Value lhs = operand(op.getLhs());
  const Term result = b.matmul(lhs, operand(op.getRhs()));
  if (!op.getBias())
    return result;
  Dims row(rankOf(result), 1);
  row.front() = count_;
  row.back() = countOf(op.getBias());
  return result + b.reshape(operand(op.getBias()), row);
}

void Vmap::foldIntoRows(Builder& b, Operation* op, Batching rule) {
  auto attention = mlir::dyn_cast<AttentionOp>(op);
  SmallVector<Value> operands;
  for (mlir::OpOperand& use : op->getOpOperands()) {
    if (attention && (use.get() == attention.getStream() || use.get() == attention.getSite())) {
      operands.push_back(use.get());
      continue;
    }
    Value batch = operand(use.get());
    if (rule == Batching::intoTable && use.getOperandNumber() == 1)
      batch = intoJoinedTables(b, batch, shapeOf(op->getOperand(0)).front());
    operands.push_back(b.reshape(batch, foldedShape(batch)));
  }
  Operation* folded = b.clone(*op);
  b.annotate(folded);
  folded->setOperands(operands);
  for (auto [result, joined] : llvm::zip(op->getResults(), folded->getResults())) {
    Dims shape(shapeOf(result));
    shape.front() *= count_;
    joined.setType(typeOf(result).clone(shape));
    bind(result, b.reshape(joined, batchedType(result).getShape()));
  }
}

/// The experts' convolutions become one with more groups. Its axis 0 does not count experts, so it
/// does not get `ingot.experts`.
void Vmap::foldIntoGroups(Operation* op) {
  Builder b = Builder::before(op);
  b.setInsertionPoint(start_->getBlock()->getTerminator());
  auto sideBySide = [&](Value value) {
    Dims shape(shapeOf(value));
    shape.back() *= count_;
    return shape;
  };
  auto rowsOf = [](Value value) { return ir::product(shapeOf(value).drop_back()); };
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) -> Value {
    return regroup(b, operand(x), {count_, rowsOf(x), shapeOf(x).back()}, {1, 0, 2}, sideBySide(x));
  });
  const Value result = op->getResult(0);
  Operation* folded = b.clone(*op);
  folded->setOperands(operands);
  folded->getResult(0).setType(typeOf(result).clone(sideBySide(result)));
  const int64_t groups = op->getAttrOfType<mlir::IntegerAttr>("groups").getInt();
  folded->setAttr("groups", b.getI64IntegerAttr(groups * count_));
  bind(result, regroup(b, folded->getResult(0), {rowsOf(result), count_, shapeOf(result).back()},
                       {1, 0, 2}, batchedType(result).getShape()));
}

void Vmap::batchDerivative(CustomDerivativeOp op) const {
  mlir::Block& body = *op.getBody();
  Builder front(op.getLoc(), &body.front());
  Vmap inside(Value(front.constant({}, front.getF32Type(), 0)).getDefiningOp(), count_, batches_);
  inside.inDerivative_ = true;
  const unsigned arguments = body.getNumArguments();
  for (unsigned i = 0; i < arguments; ++i) {
    const Value argument = body.getArgument(i);
    inside.bind(argument, body.addArgument(batchedType(argument), argument.getLoc()));
  }
  for (mlir::OpOperand& gradient : body.getTerminator()->getOpOperands())
    gradient.set(inside.batched(gradient.get()));
  for (Operation& old : llvm::make_early_inc_range(llvm::reverse(body)))
    if (mlir::isOpTriviallyDead(&old))
      old.erase();
  body.eraseArguments(0, arguments);
}

} // namespace ingot::ir
