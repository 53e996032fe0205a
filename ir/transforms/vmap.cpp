#include "ir/transforms/vmap.h"

#include "ir/transforms/sliding.h"

namespace ingot::ir {
namespace {

Dims afterNewAxis(ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes, [](int64_t axis) { return axis + 1; });
}

/// [E, n, ...] as [E n, ...]
Dims foldedShape(Value stack) {
  Dims shape(shapeOf(stack).drop_front());
  shape.front() *= shapeOf(stack).front();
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

Value Stacker::stack(Value root) {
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
      stackOp(op);
  return operand(root);
}

Value Stacker::operand(Value value) {
  if (const Value stack = known(value))
    return stack;
  Builder b(value.getLoc(), start_->getBlock()->getTerminator());
  const ArrayRef<int64_t> shape = stackedType(value).getShape();
  const std::optional<double> splat = splatOf(value);
  return splat ? b.constant(shape, elementOf(value), *splat) : b.broadcast(value, shape);
}

Builder Stacker::builderLike(Operation* op) const {
  Builder b = Builder::before(op);
  b.setInsertionPoint(start_->getBlock()->getTerminator());
  if (marks)
    b.setMark(kExperts, b.getI64IntegerAttr(count_));
  return b;
}

mlir::RankedTensorType Stacker::stackedType(Value value) const {
  Dims shape = {count_};
  llvm::append_range(shape, shapeOf(value));
  return typeOf(value).clone(shape);
}

void Stacker::stackOp(Operation* op) {
  Builder b = builderLike(op);
  const Value result = op->getResult(0);
  if (mlir::isa<GatherOp, ScatterAddOp, CrossEntropyOp, AttentionOp>(op)) {
    foldIntoRows(b, op);
  } else if (isConvolution(op)) {
    foldIntoGroups(op);
  } else if (auto matmul = mlir::dyn_cast<MatmulOp>(op)) {
    bind(result, product(b, matmul));
  } else if (auto random = mlir::dyn_cast<RandomOp>(op)) {
    bind(result,
         b.apply<RandomOp>(stackedType(result), random.getStream(), random.getSite(), Value()));
  } else {
    bind(result, withNewAxis(b, op)->getResult(0));
  }
}

Operation* Stacker::withNewAxis(Builder& b, Operation* op) {
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return operand(x); });
  Operation* stacked = b.clone(*op);
  b.mark(stacked);
  stacked->setOperands(operands);
  stacked->getResult(0).setType(stackedType(op->getResult(0)));
  if (auto transpose = mlir::dyn_cast<TransposeOp>(stacked)) {
    Dims order = afterNewAxis(transpose.getOrder());
    order.insert(order.begin(), 0);
    transpose.setOrder(order);
  } else if (auto slice = mlir::dyn_cast<SliceOp>(stacked)) {
    slice.setAxis(slice.getAxis() + 1);
  } else if (auto windows = mlir::dyn_cast<WindowsOp>(stacked)) {
    windows.setAxis(windows.getAxis() + 1);
  } else if (auto concat = mlir::dyn_cast<ConcatOp>(stacked)) {
    concat.setAxis(concat.getAxis() + 1);
  } else if (auto reduce = mlir::dyn_cast<ReduceOp>(stacked)) {
    reduce.setAxes(afterNewAxis(reduce.getAxes()));
  } else if (auto custom = mlir::dyn_cast<CustomDerivativeOp>(stacked)) {
    stackDerivative(custom);
  }
  return stacked;
}

Value Stacker::product(Builder& b, MatmulOp op) {
  const Value lhs = operand(op.getLhs());
  const Term result = b.matmul(lhs, operand(op.getRhs()));
  if (!op.getBias())
    return result;
  Dims row(rankOf(result), 1);
  row.front() = count_;
  row.back() = countOf(op.getBias());
  return result + b.reshape(operand(op.getBias()), row);
}

/// For ops of fixed rank, whose axis 0 counts things that have nothing to do with each other.
void Stacker::foldIntoRows(Builder& b, Operation* op) {
  auto attention = mlir::dyn_cast<AttentionOp>(op);
  SmallVector<Value> operands;
  for (mlir::OpOperand& use : op->getOpOperands()) {
    if (attention && (use.get() == attention.getStream() || use.get() == attention.getSite())) {
      operands.push_back(use.get());
      continue;
    }
    Value stack = operand(use.get());
    if (mlir::isa<GatherOp, ScatterAddOp>(op) && use.getOperandNumber() == 1)
      stack = intoJoinedTables(b, stack, shapeOf(op->getOperand(0)).front());
    operands.push_back(b.reshape(stack, foldedShape(stack)));
  }
  Operation* folded = b.clone(*op);
  b.mark(folded);
  folded->setOperands(operands);
  for (auto [result, joined] : llvm::zip(op->getResults(), folded->getResults())) {
    Dims shape(shapeOf(result));
    shape.front() *= count_;
    joined.setType(typeOf(result).clone(shape));
    bind(result, b.reshape(joined, stackedType(result).getShape()));
  }
}

/// The experts' convolutions are one with more groups. No axis 0 counts experts, so it has no mark.
void Stacker::foldIntoGroups(Operation* op) {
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
                       {1, 0, 2}, stackedType(result).getShape()));
}

void Stacker::stackDerivative(CustomDerivativeOp op) const {
  mlir::Block& body = *op.getBody();
  Builder front(op.getLoc(), &body.front());
  Stacker inside(Value(front.constant({}, front.getF32Type(), 0)).getDefiningOp(), count_, stacks_);
  inside.inDerivative_ = true;
  const unsigned arguments = body.getNumArguments();
  for (unsigned i = 0; i < arguments; ++i) {
    const Value argument = body.getArgument(i);
    inside.bind(argument, body.addArgument(stackedType(argument), argument.getLoc()));
  }
  for (mlir::OpOperand& gradient : body.getTerminator()->getOpOperands())
    gradient.set(inside.stack(gradient.get()));
  for (Operation& old : llvm::make_early_inc_range(llvm::reverse(body)))
    if (mlir::isOpTriviallyDead(&old))
      old.erase();
  body.eraseArguments(0, arguments);
}

} // namespace ingot::ir
