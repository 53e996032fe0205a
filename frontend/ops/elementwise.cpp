#include "frontend/graph/op_site.h"

#include <ingot/functional/integers.h>
#include <ingot/ops.h>

#include <array>

namespace ingot {

using detail::OpSite;
using DTypes = std::initializer_list<DType>;

namespace {

constexpr DTypes kReal = {f32};
constexpr DTypes kNumbers = {f32, i32};
constexpr DTypes kBooleans = {boolean};
constexpr DTypes kBits = {i32, boolean};
constexpr DTypes kAll = {f32, i32, boolean};

/// Brings two operands to one type and one shape, which also covers `around`.
std::pair<mlir::Value, mlir::Value> unify(OpSite& site, std::string_view verb, const Operand& a,
                                          const Operand& b, DTypes dtypes,
                                          llvm::ArrayRef<int64_t> around = {}) {
  const Operand& typed = a.isNumber ? b : a;
  const DType dtype = typed.isNumber ? f32 : typed.tensor.dtype(typed.here);
  auto valueOf = [&](const Operand& x) {
    return x.isNumber ? site.constant({}, dtype, x.number) : site.use(x.tensor);
  };
  const mlir::Value lhs = valueOf(a);
  const mlir::Value rhs = valueOf(b);
  const DType other = b.isNumber ? dtype : b.tensor.dtype();
  if (other != dtype || !llvm::is_contained(dtypes, dtype))
    site.fail("cannot {} {} {} and {} {}; use cast", verb, toString(dtype),
              ir::describe(ir::shapeOf(lhs)), toString(other), ir::describe(ir::shapeOf(rhs)));
  const ir::Dims both = site.commonShape(verb, ir::shapeOf(lhs), ir::shapeOf(rhs));
  const ir::Dims shape = site.commonShape("match the condition", around, both);
  const mlir::Value wideLhs = site.builder().broadcast(lhs, shape);
  return {wideLhs, site.builder().broadcast(rhs, shape)};
}

template <class Op>
Tensor binary(std::string_view verb, const Operand& a, const Operand& b, DTypes dtypes) {
  OpSite site(a.here, {a.tensor, b.tensor});
  const auto [lhs, rhs] = unify(site, verb, a, b, dtypes);
  return site.finish(site.builder().apply<Op>(lhs, rhs));
}

template <class Op> Tensor unary(std::string_view what, const Tensor& x, DTypes dtypes, Here here) {
  OpSite site(here, x);
  return site.finish(
      site.builder().apply<Op>(site.use(x, fmt::format("the operand of {}", what), dtypes)));
}

Tensor compare(ir::Comparison comparison, const Operand& a, const Operand& b) {
  OpSite site(a.here, {a.tensor, b.tensor});
  ir::Builder& builder = site.builder();
  auto [lhs, rhs] = unify(site, "compare", a, b, kAll);
  if (ir::elementOf(lhs).isInteger(1)) {
    lhs = builder.cast(lhs, builder.getI32Type());
    rhs = builder.cast(rhs, builder.getI32Type());
  }
  return site.finish(builder.compare(comparison, lhs, rhs));
}

} // namespace

Tensor operator+(const Operand& a, const Operand& b) {
  return binary<ir::AddOp>("add", a, b, kNumbers);
}
Tensor operator-(const Operand& a, const Operand& b) {
  return binary<ir::SubOp>("subtract", a, b, kNumbers);
}
Tensor operator*(const Operand& a, const Operand& b) {
  return binary<ir::MulOp>("multiply", a, b, kNumbers);
}
Tensor operator/(const Operand& a, const Operand& b) {
  return binary<ir::DivOp>("divide", a, b, kReal);
}
Tensor quotient(const Operand& a, const Operand& b) {
  return binary<ir::QuotientOp>("take the integer quotient of", a, b, {i32});
}
Tensor fma(const Operand& a, const Operand& b, const Operand& c) {
  OpSite site(a.here, {a.tensor, b.tensor, c.tensor});
  const mlir::Value addend = c.isNumber ? site.constant({}, f32, c.number)
                                        : site.use(c.tensor, "the addend of fma", kReal);
  const auto [lhs, rhs] = unify(site, "apply fma to", a, b, kReal);
  ir::Builder& builder = site.builder();
  const ir::Dims shape = site.commonShape("add", ir::shapeOf(lhs), ir::shapeOf(addend));
  const auto wide = llvm::map_to_vector(std::array{lhs, rhs, addend}, [&](mlir::Value x) {
    return mlir::Value(builder.broadcast(x, shape));
  });
  return site.finish(builder.apply<ir::FmaOp>(wide[0], wide[1], wide[2]));
}
Tensor operator&(const Operand& a, const Operand& b) {
  return binary<ir::AndOp>("apply & to", a, b, kBits);
}
Tensor operator|(const Operand& a, const Operand& b) {
  return binary<ir::OrOp>("apply | to", a, b, kBits);
}
Tensor maximum(const Operand& a, const Operand& b) {
  return binary<ir::MaxOp>("take the maximum of", a, b, kNumbers);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return binary<ir::MinOp>("take the minimum of", a, b, kNumbers);
}

Tensor operator==(const Operand& a, const Operand& b) { return compare(ir::Comparison::eq, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return compare(ir::Comparison::ne, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare(ir::Comparison::lt, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare(ir::Comparison::le, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return compare(ir::Comparison::gt, a, b); }
Tensor operator>=(const Operand& a, const Operand& b) { return compare(ir::Comparison::ge, a, b); }

Tensor operator-(const Operand& x) { return unary<ir::NegOp>("-", x.tensor, kNumbers, x.here); }
Tensor operator!(const Operand& x) { return unary<ir::NotOp>("!", x.tensor, kBooleans, x.here); }
Tensor abs(const Tensor& x, Here here) { return unary<ir::AbsOp>("abs", x, kNumbers, here); }
Tensor floor(const Tensor& x, Here here) { return unary<ir::FloorOp>("floor", x, kReal, here); }
Tensor sqrt(const Tensor& x, Here here) { return unary<ir::SqrtOp>("sqrt", x, kReal, here); }
Tensor exp(const Tensor& x, Here here) { return unary<ir::ExpOp>("exp", x, kReal, here); }
Tensor log(const Tensor& x, Here here) { return unary<ir::LogOp>("log", x, kReal, here); }
Tensor tanh(const Tensor& x, Here here) { return unary<ir::TanhOp>("tanh", x, kReal, here); }
Tensor erf(const Tensor& x, Here here) { return unary<ir::ErfOp>("erf", x, kReal, here); }
Tensor sin(const Tensor& x, Here here) { return unary<ir::SinOp>("sin", x, kReal, here); }
Tensor cos(const Tensor& x, Here here) { return unary<ir::CosOp>("cos", x, kReal, here); }
Tensor atan(const Tensor& x, Here here) { return unary<ir::AtanOp>("atan", x, kReal, here); }

Tensor where(const Operand& condition, const Operand& ifTrue, const Operand& ifFalse) {
  OpSite site(condition.here, {condition.tensor, ifTrue.tensor, ifFalse.tensor});
  const mlir::Value choice = condition.isNumber
                                 ? site.constant({}, boolean, condition.number)
                                 : site.use(condition.tensor, "a condition", kBooleans);
  const auto [a, b] = unify(site, "choose between", ifTrue, ifFalse, kAll, ir::shapeOf(choice));
  return site.finish(site.builder().select(choice, a, b));
}

Tensor cast(const Tensor& x, DType dtype, Here here) {
  OpSite site(here, x);
  const mlir::Value value = site.use(x);
  return site.finishFrom(
      value, site.builder().cast(value, site.typeOf(x.shape(), dtype).getElementType()));
}

} // namespace ingot
