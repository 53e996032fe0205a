#include "codegen/cpu/vector_math.h"

#include "codegen/kernel/scalar_ops.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <cmath>
#include <numbers>

namespace ingot::codegen::cpu {

namespace arith = mlir::arith;
namespace math = mlir::math;

namespace {

/// ln 2 in two parts; the first is short enough that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1; // NOLINT(modernize-use-std-numbers)
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

/// The sum of coefficient(i) x^i for i below `terms`.
Val polynomial(Val x, int terms, llvm::function_ref<double(int)> coefficient) {
  Val sum = Num(coefficient(terms - 1)).like(x);
  for (int i = terms - 2; i >= 0; --i)
    sum = fma(sum, x, coefficient(i));
  return sum;
}

double factorial(int n) { return std::tgamma(n + 1); }

/// sin(x + quarterTurns pi / 2). Whole quarter turns come off in f64, which is exact enough for
/// angles up to 2^28; rotary positions reach the millions.
Val sine(Val x, int quarterTurns) {
  Emitter& e = x.emitter();
  constexpr double kRounder = 0x1.8p52; // Adding it leaves the nearest integer in the low bits.
  const Val wide = e.emit<arith::ExtFOp>(x.typeWith(e.getF64Type()), x, nullptr);
  const Val shifted = fma(wide, 2 * std::numbers::inv_pi, kRounder);
  const Val rest = fma(shifted - kRounder, -std::numbers::pi / 2, wide);
  const Val quarter = resize(bitcast(shifted, e.getI64Type()), e.getI32Type()) + quarterTurns;

  const Val r = atLeast(atMost(e.emit<arith::TruncFOp>(x.type(), rest), 1), -1);
  const Val square = r * r;
  auto alternating = [](int i, int first) {
    return (i % 2 == 0 ? 1 : -1) / factorial(2 * i + first);
  };
  const Val sin = r * polynomial(square, 5, [&](int i) { return alternating(i, 1); });
  const Val cos = polynomial(square, 6, [&](int i) { return alternating(i, 0); });
  const Val magnitude = select((quarter & 1) == 0, sin, cos);
  return select((quarter & 2) == 0, magnitude, -magnitude);
}

Val splatConstant(KernelBuilder& k, arith::ConstantOp constant) {
  mlir::TypedAttr number = constant.getValue();
  if (constant.getType().isBF16())
    number = k.getIntegerAttr(k.getI16Type(),
                              mlir::cast<mlir::FloatAttr>(number).getValue().bitcastToAPInt());
  return k.emit<arith::ConstantOp>(
      mlir::DenseElementsAttr::get(k.vectorOf(constant.getType()), mlir::Attribute(number)));
}

} // namespace

// tanh and erf stay as they are, for MLIR's own approximations to expand.
Val vectorize(KernelBuilder& k, mlir::Operation* op, llvm::ArrayRef<Val> operands) {
  const mlir::Type type = op->getResult(0).getType();
  if (auto constant = mlir::dyn_cast<arith::ConstantOp>(op))
    return splatConstant(k, constant);
  if (mlir::isa<arith::TruncFOp>(op) && type.isBF16())
    return narrowToBf16(operands.front());
  if (mlir::isa<arith::ExtFOp>(op) && op->getOperand(0).getType().isBF16())
    return widenBf16(operands.front());
  if (mlir::isa<math::ExpOp>(op))
    return exp(operands.front());
  if (mlir::isa<math::LogOp>(op))
    return log(operands.front());
  if (mlir::isa<math::SinOp, math::CosOp>(op))
    return sine(operands.front(), mlir::isa<math::CosOp>(op) ? 1 : 0);

  mlir::Operation* copy = k.clone(*op);
  copy->setOperands(llvm::SmallVector<mlir::Value>(operands.begin(), operands.end()));
  copy->getResult(0).setType(k.vectorOf(type));
  return {k, copy->getResult(0)};
}

// e^x = 2^(n-1) 2 e^r, with n the integer nearest to x / ln 2. Halving the power lets its exponent
// field cover both ends: 0 gives zero, and the greatest n overflows only in the last product.
Val exp(Val x) {
  Emitter& e = x.emitter();
  constexpr double kRounder = 0x1.8p23 + 126; // Adding it leaves n + 126 in the low bits.
  x = atMost(atLeast(x, -87.4), 89);
  const Val shifted = fma(x, std::numbers::log2e, kRounder);
  const Val n = shifted - kRounder;
  const Val r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  const Val power = bitcast(bitcast(shifted, e.getI32Type()) << 23, e.getF32Type());
  return polynomial(r, 8, [](int i) { return 2 / factorial(i); }) * power;
}

// log x = n ln 2 + 2 atanh((m - 1) / (m + 1)), with x = 2^n m and m within a factor sqrt 2 of 1.
Val log(Val x) {
  Emitter& e = x.emitter();
  constexpr int kSqrtHalf = 0x3F3504F3;
  constexpr int kMantissa = 0x007FFFFF;
  const Val subnormal = x < 0x1p-126;
  const Val bits = bitcast(select(subnormal, x * 0x1p23, x), e.getI32Type()) - kSqrtHalf;
  const Val m = bitcast((bits & kMantissa) + kSqrtHalf, e.getF32Type());
  const Val exponent = convert(bits & ~kMantissa, e.getF32Type()) * 0x1p-23;
  const Val n = select(subnormal, exponent - 23, exponent);

  const Val below = m - 1;
  const Val s = below / (m + 1);
  const Val atanh = s * polynomial(s * s, 5, [](int i) { return 2.0 / (2 * i + 1); });
  const Val finite = fma(n, kLn2High, fma(n, kLn2Low, atanh));
  const Val notPositive = select(x == 0, Num(-HUGE_VAL).like(x), static_cast<double>(NAN));
  return select(x > 0, select(x < HUGE_VAL, finite, x), notPositive);
}

Val widenBf16(Val bits) {
  Emitter& e = bits.emitter();
  return bitcast(e.emit<arith::ExtUIOp>(bits.typeWith(e.getI32Type()), bits) << 16, e.getF32Type());
}

Val narrowToBf16(Val x) {
  Emitter& e = x.emitter();
  const Val bits = bitcast(x, e.getI32Type());
  // To nearest, ties to even. The carry could reach a NaN's sign, or make a subnormal normal:
  // doubling makes the one quiet and the other zero.
  const Val rounded = bits + (((bits >> 16) & 1) + 0x7FFF);
  const Val isSpecial = e.emit<arith::CmpFOp>(arith::CmpFPredicate::UEQ, x, Num(0).like(x));
  return resize(select(isSpecial, bitcast(x + x, e.getI32Type()), rounded) >> 16, e.getI16Type());
}

} // namespace ingot::codegen::cpu
