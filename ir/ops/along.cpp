#include "ir/along.h"

#include "ir/interpreter/array.h"
#include "ir/transforms/sliding.h"

#include <cmath>

namespace ingot::ir {
namespace {

/// For an op that spends `operations` on each element of an operand.
int workPerResult(Value operand, Value result, int operations) {
  return static_cast<int>(
      std::clamp<int64_t>(operations * countOf(operand) / countOf(result), 1, 1 << 24));
}

mlir::LogicalResult verifyAxis(Operation* op, uint64_t axis) {
  const ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  if (axis >= shape.size() || axis + 2 < shape.size())
    return op->emitOpError() << "needs one of the last two axes of " << describe(shape) << ", not "
                             << axis;
  for (const Value operand : op->getOperands())
    if (shapeOf(operand).size() != shape.size() || shapeOf(operand)[axis] > INT32_MAX)
      return op->emitOpError() << "cannot give " << describe(shape) << " from "
                               << describe(shapeOf(operand));
  return mlir::success();
}

/// Each element's predecessor in a line that is walked that way, and `first` where there is none.
Term previous(Builder& b, Value x, int64_t axis, bool reverse, double first) {
  const int64_t length = shapeOf(x)[axis];
  if (length == 1)
    return b.like(x, first);
  return pad(b, b.slice(x, axis, reverse, length - 1), axis, !reverse, reverse, first);
}

/// The latest update of each position takes its gradient.
Gradients deriveReplacement(Builder& b, ScatterAlongOp op, Term g) {
  const Value indices = op.getIndices();
  const int64_t axis = op.getAxis();
  const Value order = b.iota(shapeOf(indices), axis);
  const Value none = b.constant(shapeOf(g), b.getI32Type(), -1);
  const Value latest = scatterAlong(b, Combiner::replace, none, indices, order, axis);
  const Value wins = b.compare(Comparison::eq, gatherAlong(b, latest, indices, axis), order);
  return {b.onlyWhere(b.compare(Comparison::lt, latest, 0.0), g), Value(),
          b.onlyWhere(wins, gatherAlong(b, g, indices, axis))};
}

/// The elements that tie for an extreme share its gradient.
Gradients deriveExtreme(Builder& b, ScatterAlongOp op, Term g) {
  const Value indices = op.getIndices();
  const int64_t axis = op.getAxis();
  const Value baseWins = b.compare(Comparison::eq, op.getBase(), op);
  const Value wins = b.compare(Comparison::eq, op.getUpdates(), gatherAlong(b, op, indices, axis));
  const Value baseTies = b.cast(baseWins, b.getF32Type());
  const Value share =
      g / scatterAlong(b, Combiner::sum, baseTies, indices, b.cast(wins, b.getF32Type()), axis);
  return {b.onlyWhere(baseWins, share), Value(),
          b.onlyWhere(wins, gatherAlong(b, share, indices, axis))};
}

/// The product of a factor's companions follows from that of the factors that are not zero, and
/// the number of those that are.
Gradients deriveProduct(Builder& b, ScatterAlongOp op, Term g) {
  const Value indices = op.getIndices();
  const int64_t axis = op.getAxis();
  auto zeros = [&](Value x) { return b.cast(b.compare(Comparison::eq, x, 0.0), b.getF32Type()); };
  auto combined = [&](Combiner combiner, auto of) {
    const Value base = of(op.getBase());
    return scatterAlong(b, combiner, base, indices, of(op.getUpdates()), axis);
  };
  auto nonZero = [&](Value x) { return zeros(x) + x; };
  const Value count = combined(Combiner::sum, zeros);
  const Value whole = g * combined(Combiner::product, nonZero);
  auto share = [&](Value x, Value allZeros, Value product) {
    const Value counts = b.compare(Comparison::eq, zeros(x), allZeros);
    return b.onlyWhere(counts, b(product) / nonZero(x));
  };
  const Value countOfEach = gatherAlong(b, count, indices, axis);
  return {share(op.getBase(), count, whole), Value(),
          share(op.getUpdates(), countOfEach, gatherAlong(b, whole, indices, axis))};
}

} // namespace

double identityOf(Combiner combiner, Type element) {
  if (combiner == Combiner::max)
    return element.isInteger() ? INT32_MIN : -HUGE_VAL;
  if (combiner == Combiner::min)
    return element.isInteger() ? INT32_MAX : HUGE_VAL;
  return combiner == Combiner::product ? 1 : 0;
}

Term gatherAlong(Builder& b, Value table, Value indices, int64_t axis) {
  return b.apply<GatherAlongOp>(typeOf(indices).clone(elementOf(table)), table, indices, axis);
}

Term scatterAlong(Builder& b, Combiner combiner, Value base, Value indices, Value updates,
                  int64_t axis) {
  return b.apply<ScatterAlongOp>(base.getType(), combiner, base, indices, updates, axis);
}

Term cumulate(Builder& b, Combiner combiner, Value x, int64_t axis, bool reverse, Value decay) {
  return b.apply<CumulateOp>(x.getType(), combiner, x, decay, axis, reverse);
}

Term positionsOfExtremes(Builder& b, Value x, Value extremes, int64_t axis, bool reverse) {
  const Value isExtreme = b.compare(Comparison::eq, x, extremes);
  const Value counts = b.apply<OrOp>(isExtreme, b.compare(Comparison::ne, x, x));
  const Value positions = b.iota(shapeOf(x), axis);
  return cumulate(b, reverse ? Combiner::min : Combiner::max,
                  b.select(counts, positions, b.like(positions, reverse ? INT32_MAX : 0)), axis,
                  reverse);
}

mlir::LogicalResult GatherAlongOp::verify() { return verifyAxis(*this, getAxis()); }

DimensionRule GatherAlongOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(getAxis());
}

Gradients GatherAlongOp::derive(Builder& b, Term g) {
  return {scatterAlong(b, Combiner::sum, b.like(getTable(), 0), getIndices(), g, getAxis())};
}

mlir::LogicalResult ScatterAlongOp::verify() { return verifyAxis(*this, getAxis()); }

DimensionRule ScatterAlongOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(getAxis());
}

Gradients ScatterAlongOp::derive(Builder& b, Term g) {
  if (getCombiner() == Combiner::sum)
    return {g, Value(), gatherAlong(b, g, getIndices(), getAxis())};
  if (getCombiner() == Combiner::replace)
    return deriveReplacement(b, *this, g);
  return getCombiner() == Combiner::product ? deriveProduct(b, *this, g)
                                            : deriveExtreme(b, *this, g);
}

mlir::LogicalResult CumulateOp::verify() {
  if (getCombiner() == Combiner::replace)
    return emitOpError("cannot replace");
  if (getDecay() && (getCombiner() != Combiner::sum || getDecay().getType() != getType()))
    return emitOpError("takes a decay only for a sum, and of the same type");
  return verifyAxis(*this, getAxis());
}

DimensionRule CumulateOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(getAxis());
}

// A product is a recurrence too, with x as its decay. Both have one that runs the other way as
// their derivative, which divides by nothing.
Gradients CumulateOp::derive(Builder& b, Term g) {
  const int64_t axis = getAxis();
  const bool reverse = getReverse();
  if (getCombiner() == Combiner::max || getCombiner() == Combiner::min) {
    const Value positions = positionsOfExtremes(b, getX(), *this, axis, reverse);
    return {scatterAlong(b, Combiner::sum, b.like(g, 0), positions, g, axis)};
  }
  const bool isProduct = getCombiner() == Combiner::product;
  const Value decay = isProduct ? Value(getX()) : Value(getDecay());
  if (!decay)
    return {cumulate(b, Combiner::sum, g, axis, !reverse)};
  const Term total =
      cumulate(b, Combiner::sum, g, axis, !reverse, previous(b, decay, axis, !reverse, 0));
  const Value dDecay = total * previous(b, *this, axis, reverse, isProduct ? 1 : 0);
  return isProduct ? Gradients{dDecay} : Gradients{total, dDecay};
}

mlir::LogicalResult ArgsortOp::verify() {
  if (mlir::failed(verifyAxis(*this, rankOf(*this) - 1)))
    return mlir::failure();
  if (shapeOf(*this).back() > shapeOf(getX()).back())
    return emitOpError() << "cannot take " << shapeOf(*this).back() << " of each row of "
                         << describe(shapeOf(getX()));
  return mlir::success();
}

DimensionRule ArgsortOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(rankOf(*this) - 1);
}

Gradients ArgsortOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }

void IngotDialect::addAlongOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/along.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/along.cpp.inc"
