#include "ir/builder.h"
#include "ir/interpreter/interpreter.h"
#include "runtime/base/nf4.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace ingot::ir {
namespace {

/// The product of two i32 can be too long for a double.
double wrappedProduct(double a, double b) {
  return static_cast<int32_t>(static_cast<int64_t>(a) * static_cast<int64_t>(b));
}

/// a b + c for floats, rounded to odd, so that rounding it again to f32 is as rounding once.
double fusedSum(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double part = sum - product;
  const double lost = (product - (sum - part)) + (c - part);
  if (!std::isfinite(sum) || lost == 0 || std::bit_cast<uint64_t>(sum) % 2 == 1)
    return sum;
  return std::nextafter(sum, std::copysign(HUGE_VAL, lost));
}

double nf4Element(double codes, double position, double scale) {
  const auto bitsOf = [](double word) { return static_cast<uint32_t>(static_cast<int32_t>(word)); };
  const uint32_t shift = nf4::shiftOf(bitsOf(position) % nf4::kCodesInWord);
  return double{nf4::kLevels.at((bitsOf(codes) >> shift) % nf4::kLevels.size())} *
         std::bit_cast<float>(bitsOf(scale));
}

bool holds(Comparison comparison, double a, double b) {
  switch (comparison) {
  case Comparison::eq:
    return a == b;
  case Comparison::ne:
    return a != b;
  case Comparison::lt:
    return a < b;
  case Comparison::le:
    return a <= b;
  case Comparison::gt:
    return a > b;
  case Comparison::ge:
    return a >= b;
  }
  llvm_unreachable("unknown comparison");
}

double convert(double x, Type element) {
  if (element.isInteger(1))
    return x != 0 ? 1 : 0;
  if (element.isInteger(32))
    return std::isnan(x) ? 0 : std::clamp<double>(std::trunc(x), INT32_MIN, INT32_MAX);
  return x;
}

/// The gradients of max or min: all to the operand that `wins`, and half to each in a tie.
Gradients toWinner(Builder& b, Term g, Comparison wins, Value lhs, Value rhs) {
  const Value ifTied = b.onlyWhere(b.compare(Comparison::eq, lhs, rhs), g * 0.5);
  return {b.select(b.compare(wins, lhs, rhs), g, ifTied),
          b.select(b.compare(wins, rhs, lhs), g, ifTied)};
}

} // namespace

Gradients AddOp::derive(Builder& /*b*/, Term g) { return {g, g}; }
Gradients SubOp::derive(Builder& /*b*/, Term g) { return {g, -g}; }
Gradients MulOp::derive(Builder& /*b*/, Term g) { return {g * getRhs(), g * getLhs()}; }
Gradients FmaOp::derive(Builder& /*b*/, Term g) { return {g * getB(), g * getA(), g}; }
Gradients NegOp::derive(Builder& /*b*/, Term g) { return {-g}; }
Gradients SqrtOp::derive(Builder& /*b*/, Term g) { return {g * 0.5 / getResult()}; }
Gradients ExpOp::derive(Builder& /*b*/, Term g) { return {g * getResult()}; }
Gradients LogOp::derive(Builder& /*b*/, Term g) { return {g / getX()}; }
Gradients TanhOp::derive(Builder& b, Term g) { return {g * (1 - b(getResult()) * getResult())}; }
Gradients SinOp::derive(Builder& b, Term g) { return {g * b.apply<CosOp>(getX())}; }
Gradients CosOp::derive(Builder& b, Term g) { return {-(g * b.apply<SinOp>(getX()))}; }
Gradients AtanOp::derive(Builder& b, Term g) { return {g / (b(getX()) * getX() + 1.0)}; }
Gradients CastOp::derive(Builder& b, Term g) { return {b.cast(g, elementOf(getX()))}; }

Gradients DivOp::derive(Builder& /*b*/, Term g) {
  const Term dLhs = g / getRhs();
  return {dLhs, -(dLhs * getResult())};
}

Gradients MaxOp::derive(Builder& b, Term g) {
  return toWinner(b, g, Comparison::gt, getLhs(), getRhs());
}

Gradients MinOp::derive(Builder& b, Term g) {
  return toWinner(b, g, Comparison::lt, getLhs(), getRhs());
}

Gradients AbsOp::derive(Builder& b, Term g) {
  const Value ifNotPositive = b.onlyWhere(b.compare(Comparison::lt, getX(), 0.0), -g);
  return {b.select(b.compare(Comparison::gt, getX(), 0.0), g, ifNotPositive)};
}

Gradients ErfOp::derive(Builder& b, Term g) {
  return {g * (b.apply<ExpOp>(-(b(getX()) * getX())) * (2 * std::numbers::inv_sqrtpi))};
}

Gradients SelectOp::derive(Builder& b, Term g) {
  const Value zero = b.like(g, 0);
  return {Value(), b.select(getCondition(), g, zero), b.select(getCondition(), zero, g)};
}

// These ops are constant almost everywhere, so their derivative is zero.
Gradients FloorOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }
Gradients QuotientOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }
Gradients Nf4Op::derive(Builder& /*b*/, Term /*g*/) { return {}; }
Gradients CompareOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }
Gradients AndOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }
Gradients OrOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }
Gradients NotOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }

mlir::LogicalResult CastOp::verify() {
  const Type from = elementOf(getX());
  const Type to = elementOf(getResult());
  if (from == to || (isNarrow(from) && !to.isF32()) || (isNarrow(to) && !from.isF32()))
    return emitOpError() << "cannot convert " << from << " to " << to;
  return mlir::success();
}

void IngotDialect::addElementwiseOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/elementwise.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/elementwise.cpp.inc"
