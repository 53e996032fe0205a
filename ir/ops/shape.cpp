#include "ir/builder.h"
#include "ir/interpreter/array.h"
#include "ir/transforms/sliding.h"

namespace ingot::ir {
namespace {

/// The operand's strides as the dimension rule carries them over to the result; 0 for the rest.
Layout layoutByRule(Operation* op) {
  const DimensionRule rule = mlir::cast<Primitive>(op).dimensionRule();
  const Layout operand = Layout::dense(shapeOf(op->getOperand(0)));
  Dims strides;
  for (int axis : rule.results.front())
    strides.push_back(axis == DimensionRule::kAlone ? 0 : operand.strides[axis]);
  return {shapeOf(op->getResult(0)), strides};
}

Dims repeatedAxes(BroadcastOp op) {
  Dims axes;
  for (int64_t axis = 0; axis < rankOf(op); ++axis)
    if (shapeOf(op)[axis] != shapeOf(op.getX())[axis])
      axes.push_back(axis);
  return axes;
}

bool hasAxis(Value value, uint64_t axis) { return axis < shapeOf(value).size(); }

} // namespace

mlir::LogicalResult ReshapeOp::verify() {
  if (countOf(getX()) != countOf(*this))
    return emitOpError() << "cannot reshape " << describe(shapeOf(getX())) << " to "
                         << describe(shapeOf(*this));
  return mlir::success();
}

DimensionRule ReshapeOp::dimensionRule() {
  const ArrayRef<int64_t> from = shapeOf(getX());
  const ArrayRef<int64_t> to = shapeOf(*this);
  DimensionRule::Axes operand(from.size(), DimensionRule::kAlone);
  DimensionRule::Axes result(to.size(), DimensionRule::kAlone);
  // An axis survives if it keeps its size and has as many elements inside it as before.
  for (int i = 0; i < std::ssize(from); ++i)
    for (int j = 0; j < std::ssize(to); ++j)
      if (from[i] > 1 && from[i] == to[j] && product(from.slice(i)) == product(to.slice(j)))
        operand[i] = result[j] = i;
  return {{operand}, {result}};
}

Layout ReshapeOp::layout() { return Layout::dense(shapeOf(*this)); }

Gradients ReshapeOp::derive(Builder& b, Term g) { return {b.reshape(g, shapeOf(getX()))}; }

mlir::LogicalResult BroadcastOp::verify() {
  auto fits = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  if (!llvm::all_of_zip(shapeOf(getX()), shapeOf(*this), fits))
    return emitOpError() << "cannot broadcast " << describe(shapeOf(getX())) << " to "
                         << describe(shapeOf(*this));
  return mlir::success();
}

DimensionRule BroadcastOp::dimensionRule() {
  DimensionRule rule = DimensionRule::elementwise(*this);
  for (int64_t axis : repeatedAxes(*this))
    rule = rule.except(axis);
  return rule;
}

Layout BroadcastOp::layout() { return layoutByRule(*this); }

Gradients BroadcastOp::derive(Builder& b, Term g) {
  return {b.reduce(Reducer::sum, g, repeatedAxes(*this))};
}

mlir::LogicalResult TransposeOp::verify() {
  Dims sorted(getOrder());
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(rankOf(getX()))))
    return emitOpError() << "cannot put the axes of " << describe(shapeOf(getX()))
                         << " in the order " << describe(getOrder());
  return mlir::success();
}

DimensionRule TransposeOp::dimensionRule() {
  DimensionRule rule = DimensionRule::elementwise(*this);
  rule.results.front().assign(getOrder().begin(), getOrder().end());
  return rule;
}

Layout TransposeOp::layout() { return layoutByRule(*this); }

Gradients TransposeOp::derive(Builder& b, Term g) {
  Dims inverse(getOrder().size());
  for (auto [to, from] : llvm::enumerate(getOrder()))
    inverse[from] = static_cast<int64_t>(to);
  return {b.transpose(g, inverse)};
}

mlir::LogicalResult SliceOp::verify() {
  const auto start = static_cast<int64_t>(getStart());
  if (!hasAxis(getX(), getAxis()) || !hasAxis(*this, getAxis()) || start < 0 ||
      start + shapeOf(*this)[getAxis()] > shapeOf(getX())[getAxis()])
    return emitOpError() << "cannot take " << describe(shapeOf(*this)) << " from position " << start
                         << " of axis " << getAxis() << " of " << describe(shapeOf(getX()));
  return mlir::success();
}

DimensionRule SliceOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(getAxis());
}

Layout SliceOp::layout() {
  const Dims strides = Layout::dense(shapeOf(getX())).strides;
  return {shapeOf(*this), strides, static_cast<int64_t>(getStart()) * strides[getAxis()]};
}

Gradients SliceOp::derive(Builder& b, Term g) {
  const int64_t cut = shapeOf(getX())[getAxis()] - shapeOf(g)[getAxis()];
  return {pad(b, g, getAxis(), getStart(), cut - getStart())};
}

mlir::LogicalResult ConcatOp::verify() {
  if (!hasAxis(*this, getAxis()))
    return emitOpError() << "has no axis " << getAxis() << " in " << describe(shapeOf(*this));
  int64_t size = 0;
  for (Value piece : getPieces()) {
    if (rankOf(piece) != rankOf(*this))
      return emitOpError() << "cannot join " << describe(shapeOf(piece)) << " into "
                           << describe(shapeOf(*this));
    size += shapeOf(piece)[getAxis()];
  }
  if (size != shapeOf(*this)[getAxis()])
    return emitOpError() << "has pieces of total size " << size << " for axis " << getAxis()
                         << " of " << describe(shapeOf(*this));
  return mlir::success();
}

DimensionRule ConcatOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(getAxis());
}

Gradients ConcatOp::derive(Builder& b, Term g) {
  Gradients gradients;
  int64_t start = 0;
  for (Value piece : getPieces()) {
    const int64_t size = shapeOf(piece)[getAxis()];
    gradients.push_back(b.slice(g, getAxis(), start, size));
    start += size;
  }
  return gradients;
}

void IngotDialect::addShapeOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/shape.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/shape.cpp.inc"
