#include "ir/builder.h"

namespace ingot::ir {
namespace {

mlir::RankedTensorType withSize(Value x, int64_t axis, int64_t size) {
  Dims shape(shapeOf(x));
  shape[axis] = size;
  return typeOf(x).clone(shape);
}

template <class Op> Term binary(Term a, Value b) {
  Builder& builder = a.builder();
  return builder.apply<Op>(a, builder.broadcast(b, shapeOf(a)));
}

} // namespace

Builder Builder::before(Operation* op) {
  Builder b(op->getLoc(), op);
  b.attributes_.append(op->getDiscardableAttrs());
  return b;
}

Builder Builder::after(Operation* op) {
  Builder b = before(op);
  b.setInsertionPointAfter(op);
  return b;
}

void Builder::annotate(Operation* op) const {
  // Constants and reads are the same in every region, and their duplicates merge only without
  // attributes.
  if (mlir::isa<ConstantOp, ReadOp>(op))
    return;
  for (mlir::NamedAttribute attribute : attributes_)
    op->setDiscardableAttr(attribute.getName(), attribute.getValue());
}

Term Builder::constant(ArrayRef<int64_t> shape, Type element, double value) {
  mlir::Attribute number;
  if (mlir::isa<mlir::FloatType>(element))
    number = getFloatAttr(element, value);
  else if (element.isInteger(1))
    number = getBoolAttr(value != 0);
  else
    number = getIntegerAttr(element, static_cast<int64_t>(value));
  auto type = mlir::RankedTensorType::get(shape, element);
  return apply<ConstantOp>(type, mlir::DenseElementsAttr::get(type, number));
}

Term Builder::like(Value model, double value) {
  return constant(shapeOf(model), elementOf(model), value);
}

Term Builder::iota(ArrayRef<int64_t> shape, int64_t axis) {
  Dims line(shape.size(), 1);
  line[axis] = shape[axis];
  return broadcast(apply<IotaOp>(mlir::RankedTensorType::get(line, getI32Type())), shape);
}

Term Builder::read(StateOp state) { return apply<ReadOp>(state.getType(), state.getSymName()); }

void Builder::write(StateOp state, Value value) { make<WriteOp>(state.getSymName(), value); }

Term Builder::cast(Value x, Type element) {
  return elementOf(x) == element ? (*this)(x) : apply<CastOp>(typeOf(x).clone(element), x);
}

Term Builder::compare(Comparison comparison, Value a, Value b) {
  return apply<CompareOp>(typeOf(a).clone(getI1Type()), comparison, a, broadcast(b, shapeOf(a)));
}

Term Builder::compare(Comparison comparison, Value a, double b) {
  return compare(comparison, a, like(a, b));
}

Term Builder::select(Value condition, Value ifTrue, Value ifFalse) {
  return apply<SelectOp>(broadcast(condition, shapeOf(ifTrue)), ifTrue, ifFalse);
}

Term Builder::onlyWhere(Value condition, Value x) { return select(condition, x, like(x, 0)); }

Term Builder::reshape(Value x, ArrayRef<int64_t> shape) {
  return shapeOf(x) == shape ? (*this)(x) : apply<ReshapeOp>(typeOf(x).clone(shape), x);
}

Term Builder::broadcast(Value x, ArrayRef<int64_t> shape) {
  Dims aligned(shape.size() - rankOf(x), 1);
  llvm::append_range(aligned, shapeOf(x));
  const Term ranked = reshape(x, aligned);
  return shapeOf(ranked) == shape ? ranked : apply<BroadcastOp>(typeOf(x).clone(shape), ranked);
}

Term Builder::transpose(Value x, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return (*this)(x);
  Dims shape;
  for (int64_t axis : order)
    shape.push_back(shapeOf(x)[axis]);
  return apply<TransposeOp>(typeOf(x).clone(shape), x, order);
}

Term Builder::transpose(Value x) {
  auto order = llvm::to_vector(llvm::seq(rankOf(x)));
  std::swap(order.end()[-2], order.end()[-1]);
  return transpose(x, order);
}

Term Builder::slice(Value x, int64_t axis, int64_t start, int64_t size) {
  if (size == shapeOf(x)[axis])
    return (*this)(x);
  return apply<SliceOp>(withSize(x, axis, size), x, axis, start);
}

Term Builder::concat(mlir::ValueRange pieces, int64_t axis) {
  if (pieces.size() == 1)
    return (*this)(pieces.front());
  int64_t size = 0;
  for (Value piece : pieces)
    size += shapeOf(piece)[axis];
  return apply<ConcatOp>(withSize(pieces.front(), axis, size), pieces, axis);
}

Term Builder::reduce(Reducer reducer, Value x, ArrayRef<int64_t> axes) {
  Dims shape(shapeOf(x));
  Dims longAxes;
  for (int64_t axis : axes)
    if (std::exchange(shape[axis], 1) > 1)
      longAxes.push_back(axis);
  if (longAxes.empty())
    return (*this)(x);
  llvm::sort(longAxes);
  return apply<ReduceOp>(typeOf(x).clone(shape), reducer, x, longAxes);
}

Term Builder::reduceAll(Reducer reducer, Value x) {
  return reshape(reduce(reducer, x, llvm::to_vector(llvm::seq(rankOf(x)))), {});
}

Term Builder::reduceBlocks(Reducer reducer, Value x, int64_t axis, int64_t block) {
  const int64_t size = shapeOf(x)[axis];
  const int64_t whole = size / block;
  SmallVector<Value, 2> pieces;
  if (whole > 0) {
    Dims split(shapeOf(x));
    split[axis] = block;
    split.insert(split.begin() + axis, whole);
    const Value blocks = reshape(slice(x, axis, 0, whole * block), split);
    pieces.push_back(
        reshape(reduce(reducer, blocks, {axis + 1}), withSize(x, axis, whole).getShape()));
  }
  if (size % block > 0)
    pieces.push_back(reduce(reducer, slice(x, axis, whole * block, size % block), {axis}));
  return concat(pieces, axis);
}

Term Builder::matmul(Value a, Value b, Value bias, Type element, mlir::ValueRange scales) {
  auto type = withSize(a, rankOf(a) - 1, shapeOf(b).back());
  SmallVector<Value, 3> extras(bias ? 1 : 0, bias);
  llvm::append_range(extras, scales);
  return apply<MatmulOp>(type.clone(element ? element : getF32Type()), a, b, extras);
}

Term operator+(Term a, Value b) { return binary<AddOp>(a, b); }
Term operator-(Term a, Value b) { return binary<SubOp>(a, b); }
Term operator*(Term a, Value b) { return binary<MulOp>(a, b); }
Term operator/(Term a, Value b) { return binary<DivOp>(a, b); }
Term operator+(Term a, double b) { return a + a.builder().like(a, b); }
Term operator*(Term a, double b) { return a * a.builder().like(a, b); }
Term operator-(double a, Term b) { return b.builder().like(b, a) - b; }
Term operator-(Term x) { return x.builder().apply<NegOp>(x); }

} // namespace ingot::ir
