#include "ir/builder.h"
#include "ir/interpreter/array.h"
#include "ir/ops/cross_entropy.h"

#include <cmath>

namespace ingot::ir {

DimensionRule GatherOp::dimensionRule() { return DimensionRule::parse("nd,m->md"); }

Gradients GatherOp::derive(Builder& b, Term g) {
  return {b.apply<ScatterAddOp>(getTable().getType(), b.like(getTable(), 0), getIndices(), g)};
}

DimensionRule ScatterAddOp::dimensionRule() { return DimensionRule::parse("nd,m,md->nd"); }

Gradients ScatterAddOp::derive(Builder& b, Term g) {
  return {g, Value(), b.apply<GatherOp>(getUpdates().getType(), g, getIndices())};
}

mlir::LogicalResult UpdateSliceOp::verify() {
  if (rankOf(getStarts()) >= rankOf(getBase()))
    return emitOpError() << "has no axis of " << describe(shapeOf(getBase()))
                         << " after those of the starts " << describe(shapeOf(getStarts()));
  return mlir::success();
}

DimensionRule UpdateSliceOp::dimensionRule() {
  const int64_t axis = rankOf(getStarts());
  DimensionRule rule = DimensionRule::elementwise(*this);
  rule.operands[1].resize(axis);
  rule.operands[2][axis] = DimensionRule::kAlone;
  return rule;
}

Gradients UpdateSliceOp::derive(Builder& b, Term g) {
  const int64_t axis = rankOf(getStarts());
  const int64_t length = shapeOf(getBase())[axis];
  const int64_t inner = product(shapeOf(getBase()).drop_front(axis + 1));
  const Dims places = {countOf(getStarts()), shapeOf(getValues())[axis]};
  const Term position = b.iota(places, 1) + b.reshape(getStarts(), {places[0], 1});
  const Value isInside =
      b.apply<AndOp>(b.compare(Comparison::ge, position, 0.0),
                     b.compare(Comparison::lt, position, static_cast<double>(length)));
  const Term row =
      b.iota(places, 0) * static_cast<double>(length) + b.onlyWhere(isInside, position);
  const Dims rows = {product(places), inner};
  const Value picked = b.apply<GatherOp>(
      typeOf(g).clone(rows), b.reshape(g, {places[0] * length, inner}), b.reshape(row, {rows[0]}));
  const Value dValues = b.onlyWhere(b.broadcast(b.reshape(isInside, {rows[0], 1}), rows), picked);
  return {b.apply<UpdateSliceOp>(getType(), g, getStarts(), b.like(getValues(), 0)), Value(),
          b.reshape(dValues, shapeOf(getValues()))};
}

DimensionRule PutRowsOp::dimensionRule() { return DimensionRule::parse("nd,m,md->nd"); }

Gradients PutRowsOp::derive(Builder& /*b*/, Term /*g*/) { return refuseSecondDerivative(*this); }

mlir::LogicalResult UpdateRowsOp::verify() {
  if (rankOf(getBase()) != 2 || rankOf(getValues()) != 2 || static_cast<int64_t>(getGroup()) < 1)
    return emitOpError("needs two matrices, and a group of at least 1");
  if (sumsRows() && (!elementOf(getBase()).isF32() || shapeOf(getBase())[1] != 1 ||
                     shapeOf(getBase())[0] < shapeOf(getValues())[0]))
    return emitOpError() << "cannot hold the sums of the rows of " << describe(shapeOf(getValues()))
                         << " in " << getType();
  return mlir::success();
}

DimensionRule UpdateRowsOp::dimensionRule() { return DimensionRule::parse("nd,.,,..->nd"); }

Gradients UpdateRowsOp::derive(Builder& /*b*/, Term /*g*/) { return refuseSecondDerivative(*this); }

CrossEntropy::CrossEntropy(Builder& b, Value logits, Value labels, int32_t ignored, int64_t padding)
    : b_(b) {
  const ArrayRef<int64_t> shape = shapeOf(logits);
  const auto lastClass = static_cast<double>(shape[1] - padding - 1);
  if (padding > 0) {
    const Value isClass = b.compare(Comparison::le, b.iota(shape, 1), lastClass);
    logits = b.select(isClass, logits, b.like(logits, -HUGE_VAL));
  }
  // The label masks come first, or the kernel that sweeps the rows would end before they are known.
  const Value column = labels_ = b.reshape(labels, {shape[0], 1});
  isLabel_ = b.compare(Comparison::eq, b.iota(shape, 1), column);
  isTarget_ = b.compare(Comparison::ne, column, ignored);
  isTarget_ = b.apply<AndOp>(isTarget_, b.compare(Comparison::ge, column, 0.0));
  isTarget_ = b.apply<AndOp>(isTarget_, b.compare(Comparison::le, column, lastClass));
  shifted_ = b(logits) - b.reduce(Reducer::max, logits, {1});
  powers_ = b.apply<ExpOp>(shifted_);
  total_ = b.reduce(Reducer::sum, powers_, {1});
}

Term CrossEntropy::loss() const {
  const Value picked = b_.reduce(Reducer::sum, b_.onlyWhere(isLabel_, shifted_), {1});
  return b_.reshape(b_.onlyWhere(isTarget_, b_.apply<LogOp>(total_) - picked), {countOf(total_)});
}

Term CrossEntropy::dLogits(Value dLoss) const {
  const Term weight = b_.reshape(dLoss, shapeOf(total_));
  const Term softmax = b_(powers_) * (weight / total_);
  // A select, not a product: a row that is ignored, or has no weight, may hold anything.
  const Value counts = b_.apply<AndOp>(isTarget_, b_.compare(Comparison::ne, weight, 0.0));
  return b_.onlyWhere(counts, b_.select(isLabel_, softmax - weight, softmax));
}

Term CrossEntropy::targets() const {
  return b_.reduceAll(Reducer::sum, b_.cast(isTarget_, b_.getF32Type()));
}

Term CrossEntropy::hits() const {
  const auto negated = [&](Value index) { return b_(b_.cast(index, b_.getF32Type())) * -1.0; };
  const Value isGreatest = b_.compare(Comparison::eq, shifted_, 0.0);
  const Value places =
      b_.select(isGreatest, negated(b_.iota(shapeOf(shifted_), 1)), b_.like(shifted_, -HUGE_VAL));
  const Value isHit =
      b_.compare(Comparison::eq, b_.reduce(Reducer::max, places, {1}), negated(labels_));
  return b_.reduceAll(Reducer::sum, b_.cast(b_.apply<AndOp>(isTarget_, isHit), b_.getF32Type()));
}

DimensionRule CrossEntropyOp::dimensionRule() { return DimensionRule::parse("mv,m->m"); }

Gradients CrossEntropyOp::derive(Builder& b, Term g) {
  return {CrossEntropy(b, getLogits(), getLabels(), getIgnored()).dLogits(g)};
}

DimensionRule LinearCrossEntropyOp::dimensionRule() {
  return DimensionRule::parse(getBias() ? "mk,vk,m,v->m" : "mk,vk,m->m");
}

Gradients LinearCrossEntropyOp::derive(Builder& b, Term g) {
  const Type biasType = mlir::RankedTensorType::get(shapeOf(getWeight())[0], b.getF32Type());
  auto grad = b.make<LinearCrossEntropyGradOp>(getX().getType(), getWeight().getType(), biasType,
                                               getType(), getX(), getWeight(), getLabels(), g,
                                               getBias(), getIgnored());
  return {grad.getDX(), grad.getDWeight(), Value(), grad.getDBias()};
}

DimensionRule LinearCrossEntropyGradOp::dimensionRule() {
  return DimensionRule::parse(getBias() ? "mk,vk,m,m,v->mk,vk,v,m" : "mk,vk,m,m->mk,vk,v,m");
}

Gradients LinearCrossEntropyGradOp::derive(Builder& /*b*/, Term /*g*/) {
  return refuseSecondDerivative(*this);
}

void IngotDialect::addIndexingOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/indexing.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/indexing.cpp.inc"
