#include "codegen/kernel/emitter.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/TypeUtilities.h>

namespace ingot::codegen {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

namespace {

bool isReal(Val x) { return mlir::isa<mlir::FloatType>(x.element()); }

template <class Op> Val binary(Val a, Num b) { return a.emitter().emit<Op>(a, b.like(a)); }

/// Floating-point ops are never folded: a fold must not be what decides a result's bits.
template <class RealOp, class IntegerOp> Val arithmetic(Val a, Num b) {
  Emitter& e = a.emitter();
  return isReal(a) ? Val(e, RealOp::create(e, a, b.like(a))) : binary<IntegerOp>(a, b);
}

llvm::SmallVector<mlir::Value> unwrap(const Vals& values) { return {values.begin(), values.end()}; }

} // namespace

mlir::Type Val::element() const { return mlir::getElementTypeOrSelf(type()); }

mlir::Type Val::typeWith(mlir::Type element) const {
  auto vector = mlir::dyn_cast<mlir::VectorType>(type());
  return vector ? vector.clone(element) : element;
}

Val Num::as(Emitter& emitter, mlir::Type type) const {
  if (const Val* value = std::get_if<Val>(&content_))
    return *value;
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  const int64_t* integer = std::get_if<int64_t>(&content_);
  const double real = integer ? static_cast<double>(*integer) : std::get<double>(content_);
  mlir::TypedAttr number;
  if (mlir::isa<mlir::FloatType>(element)) {
    number = emitter.getFloatAttr(element, real);
  } else {
    const llvm::APInt bits(64, integer ? *integer : static_cast<int64_t>(real), true);
    number = emitter.getIntegerAttr(element, bits.trunc(element.getIntOrFloatBitWidth()));
  }
  if (auto vector = mlir::dyn_cast<mlir::VectorType>(type))
    number = mlir::DenseElementsAttr::get(vector, mlir::Attribute(number));
  return {emitter, arith::ConstantOp::create(emitter, number)};
}

Vals Emitter::wrap(mlir::ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](mlir::Value value) { return Val(*this, value); });
}

void Emitter::yield(const Vals& values) { scf::YieldOp::create(*this, unwrap(values)); }

void Emitter::forRange(Num begin, Num end, int64_t step, llvm::function_ref<void(Val)> body) {
  fold(begin, end, step, {}, [&](Val i, const Vals&) {
    body(i);
    return Vals();
  });
}

Vals Emitter::fold(Num begin, Num end, int64_t step, const Vals& initial,
                   llvm::function_ref<Vals(Val, const Vals&)> body) {
  const Val first = index(begin);
  const Val last = index(end);
  const std::optional<int64_t> from = mlir::getConstantIntValue(mlir::Value(first));
  const std::optional<int64_t> to = mlir::getConstantIntValue(mlir::Value(last));
  if (from && to && *to - *from <= step)
    return *to <= *from ? initial : body(first, initial);

  auto loop =
      scf::ForOp::create(*this, first, last, index(step), unwrap(initial), [](auto&&...) {});
  const InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  yield(body({*this, loop.getInductionVar()}, wrap(loop.getRegionIterArgs())));
  return wrap(loop.getResults());
}

void Emitter::when(Val condition, llvm::function_ref<void()> then,
                   llvm::function_ref<void()> otherwise) {
  auto run = [](llvm::function_ref<void()> branch) {
    if (branch)
      branch();
    return Vals();
  };
  choose(condition, [&] { return run(then); }, [&] { return run(otherwise); });
}

Vals Emitter::choose(Val condition, llvm::function_ref<Vals()> then,
                     llvm::function_ref<Vals()> otherwise) {
  if (const std::optional<int64_t> known = mlir::getConstantIntValue(mlir::Value(condition)))
    return *known != 0 ? then() : otherwise();
  auto branch = [&](llvm::function_ref<Vals()> body) {
    // The op's own builder is this one, with its insertion point in the branch.
    return [this, body](mlir::OpBuilder&, mlir::Location) { yield(body()); };
  };
  return wrap(
      scf::IfOp::create(*this, getLoc(), condition, branch(then), branch(otherwise)).getResults());
}

Val operator+(Val a, Num b) { return arithmetic<arith::AddFOp, arith::AddIOp>(a, b); }
Val operator-(Val a, Num b) { return arithmetic<arith::SubFOp, arith::SubIOp>(a, b); }
Val operator*(Val a, Num b) { return arithmetic<arith::MulFOp, arith::MulIOp>(a, b); }
Val operator/(Val a, Num b) { return arithmetic<arith::DivFOp, arith::DivUIOp>(a, b); }
Val operator%(Val a, Num b) { return binary<arith::RemUIOp>(a, b); }
Val operator&(Val a, Num b) { return binary<arith::AndIOp>(a, b); }
Val operator|(Val a, Num b) { return binary<arith::OrIOp>(a, b); }
Val operator^(Val a, Num b) { return binary<arith::XOrIOp>(a, b); }
Val operator<<(Val a, Num b) { return binary<arith::ShLIOp>(a, b); }
Val operator>>(Val a, Num b) { return binary<arith::ShRUIOp>(a, b); }

Val operator-(Val x) { return isReal(x) ? x.emitter().emit<arith::NegFOp>(x) : Num(0).like(x) - x; }

Val compare(ir::Comparison comparison, Val a, Num b) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  constexpr std::array kReal = {F::OEQ, F::UNE, F::OLT, F::OLE, F::OGT, F::OGE};
  constexpr std::array kInteger = {I::eq, I::ne, I::slt, I::sle, I::sgt, I::sge};
  const auto which = static_cast<size_t>(comparison);
  return isReal(a) ? a.emitter().emit<arith::CmpFOp>(kReal.at(which), a, b.like(a))
                   : a.emitter().emit<arith::CmpIOp>(kInteger.at(which), a, b.like(a));
}

Val select(Val condition, Val ifTrue, Num ifFalse) {
  return condition.emitter().emit<arith::SelectOp>(condition, ifTrue, ifFalse.like(ifTrue));
}

Val atLeast(Val x, Num bound) {
  const Val limit = bound.like(x);
  return select(limit > x, limit, x);
}

Val atMost(Val x, Num bound) {
  const Val limit = bound.like(x);
  return select(limit < x, limit, x);
}

Val isNan(Val x) { return x.emitter().emit<arith::CmpFOp>(arith::CmpFPredicate::UNO, x, x); }

Val fma(Val a, Num b, Num c) {
  const Val factor = b.like(a);
  return a.emitter().emit<mlir::math::FmaOp>(a, factor, c.like(a));
}

Val bitcast(Val x, mlir::Type element) {
  return x.emitter().emit<arith::BitcastOp>(x.typeWith(element), x);
}

Val resize(Val x, mlir::Type element) {
  Emitter& e = x.emitter();
  const unsigned from = x.element().getIntOrFloatBitWidth();
  const unsigned to = element.getIntOrFloatBitWidth();
  if (from == to)
    return x;
  if (from > to)
    return e.emit<arith::TruncIOp>(x.typeWith(element), x);
  return from == 1 ? e.emit<arith::ExtUIOp>(x.typeWith(element), x)
                   : e.emit<arith::ExtSIOp>(x.typeWith(element), x);
}

} // namespace ingot::codegen
