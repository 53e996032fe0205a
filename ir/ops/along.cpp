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
  return b.apply<GatherAlongOp>(typeOf(indices).clone(elementOf(table)), table, indices, Value(),
                                axis);
}

Term scatterAlong(Builder& b, Combiner combiner, Value base, Value indices, Value updates,
                  int64_t axis) {
  return b.apply<ScatterAlongOp>(base.getType(), combiner, base, indices, updates, axis);
}

Term cumulate(Builder& b, Combiner combiner, Value x, int64_t axis, bool reverse, Value decay) {
  return b.apply<CumulateOp>(x.getType(), combiner, x, decay, axis, reverse);
}

Term setsExtreme(Builder& b, Value x, Value extremes) {
  const Value isExtreme = b.compare(Comparison::eq, x, extremes);
  return b.apply<OrOp>(isExtreme, b.compare(Comparison::ne, x, x));
}

mlir::LogicalResult GatherAlongOp::verify() {
  if (getWeights() && (!isFloat(*this) || shapeOf(getWeights()) != shapeOf(getIndices())))
    return emitOpError("takes weights only for floats, and one for each index");
  if (countOf(getIndices()) != countOf(*this) * (getWeights() ? tapsOf(*this) : 1))
    return emitOpError() << "cannot give " << describe(shapeOf(*this)) << " from the indices "
                         << describe(shapeOf(getIndices()));
  return verifyAxis(*this, getAxis());
}

DimensionRule GatherAlongOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(getAxis());
}

Gradients GatherAlongOp::derive(Builder& b, Term g) {
  const int64_t axis = getAxis();
  auto intoTable = [&](Value shares) {
    return scatterAlong(b, Combiner::sum, b.like(getTable(), 0), getIndices(), shares, axis);
  };
  if (!getWeights())
    return {intoTable(g)};
  Dims shape(shapeOf(g));
  shape.insert(shape.begin() + axis + 1, 1);
  const Value once = b.reshape(g, shape);
  shape[axis + 1] = tapsOf(*this);
  const Term perTap = b.reshape(b.broadcast(once, shape), shapeOf(getWeights()));
  const Term counted = b.onlyWhere(b.compare(Comparison::ne, getWeights(), 0.0), perTap);
  return {intoTable(counted * getWeights()), Value(),
          perTap * gatherAlong(b, getTable(), getIndices(), axis)};
}

mlir::LogicalResult ArgmaxAlongOp::verify() {
  if (countOf(getIndices()) % countOf(*this) != 0)
    return emitOpError() << "cannot give " << describe(shapeOf(*this)) << " from the indices "
                         << describe(shapeOf(getIndices()));
  return verifyAxis(*this, getAxis());
}

DimensionRule ArgmaxAlongOp::dimensionRule() {
  return DimensionRule::elementwise(*this).except(getAxis());
}

Gradients ArgmaxAlongOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }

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
    // An element that sets the extreme takes the gradients up to the next that does.
    const Value sets = setsExtreme(b, getX(), *this);
    const Value passes = b.cast(b.apply<NotOp>(sets), b.getF32Type());
    const Value decay = previous(b, passes, axis, !reverse, 0);
    return {b.onlyWhere(sets, cumulate(b, Combiner::sum, g, axis, !reverse, decay))};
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
