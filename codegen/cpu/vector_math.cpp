#include "codegen/cpu/vector_math.h"

#include "codegen/cpu/bf16.h"
#include "codegen/cpu/fp8.h"
#include "codegen/kernel/scalar_ops.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <array>
#include <cmath>
#include <limits>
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

/// 1 / (2 pi) in parts. All but the last have 28 bits, so their products with an f32 fit an f64.
constexpr std::array kTurnsPerRadian = {0x1.45f306cp-3, 0x1.c9c882ap-31,  0x1.4fe13a8p-61,
                                        0x1.f47d4dp-88, 0x1.bb81b6cp-115, 0x1.4acc9e21c821p-145};

/// sin(x + quarterTurns pi / 2). Whole turns come off after each part of the angle, which keeps the
/// fraction of a turn accurate for every f32.
Val sine(Val x, int quarterTurns) {
  Emitter& e = x.emitter();
  const Val wide = e.emit<arith::ExtFOp>(x.typeWith(e.getF64Type()), x, nullptr);
  Val turns = Num(0).like(wide);
  for (const double part : kTurnsPerRadian) {
    turns = fma(wide, part, turns);
    turns = turns - e.emit<math::RoundEvenOp>(turns);
  }
  constexpr double kRounder = 0x1.8p52; // Adding it leaves the nearest integer in the low bits.
  const Val shifted = fma(turns, 4, kRounder);
  const Val rest = fma(turns, 4, -(shifted - kRounder)) * (std::numbers::pi / 2);
  const Val quarter = resize(bitcast(shifted, e.getI64Type()), e.getI32Type()) + quarterTurns;

  const Val r = e.emit<arith::TruncFOp>(x.type(), rest);
  const Val square = r * r;
  auto alternating = [](int i, int first) {
    return (i % 2 == 0 ? 1 : -1) / factorial(2 * i + first);
  };
  const Val sin = r * polynomial(square, 5, [&](int i) { return alternating(i, 1); });
  const Val cos = polynomial(square, 6, [&](int i) { return alternating(i, 0); });
  const Val magnitude = select((quarter & 1) == 0, sin, cos);
  return select((quarter & 2) == 0, magnitude, -magnitude);
}

/// atan x = pi / 4 + atan((x - 1) / (x + 1)) = pi / 2 + atan(-1 / x), which brings the argument of
/// the series within tan(pi / 8). MLIR's approximation is less accurate.
Val arctangent(Val x) {
  constexpr double kEighth = std::numbers::sqrt2 - 1;
  const Val a = x.emitter().emit<math::AbsFOp>(x);
  const auto byRange = [&](Val small, Val middle, Val large) {
    return select(a > 1 / kEighth, large, select(a > kEighth, middle, small));
  };
  const auto constant = [&](double number) { return Num(number).like(x); };
  const Val r = byRange(a, a - 1, constant(-1)) / byRange(constant(1), a + 1, a);
  const Val series =
      polynomial(r * r, 9, [](int i) { return (i % 2 == 0 ? 1.0 : -1.0) / (2 * i + 1); });
  const Val angle =
      fma(r, series,
          byRange(constant(0), constant(std::numbers::pi / 4), constant(std::numbers::pi / 2)));
  return select(x > 0, angle, select(x < 0, -angle, x * 0));
}

Val splatConstant(KernelBuilder& k, arith::ConstantOp constant) {
  mlir::TypedAttr number = constant.getValue();
  if (isHeldAsBits(constant.getType()))
    number = k.getIntegerAttr(k.vectorOf(constant.getType()).getElementType(),
                              mlir::cast<mlir::FloatAttr>(number).getValue().bitcastToAPInt());
  return k.emit<arith::ConstantOp>(
      mlir::DenseElementsAttr::get(k.vectorOf(constant.getType()), mlir::Attribute(number)));
}

} // namespace

// Other functions, such as tanh and erf, stay as they are, for MLIR's own approximations to expand.
Val vectorize(KernelBuilder& k, mlir::Operation* op, llvm::ArrayRef<Val> operands) {
  const mlir::Type type = op->getResult(0).getType();
  if (auto constant = mlir::dyn_cast<arith::ConstantOp>(op))
    return splatConstant(k, constant);
  if (mlir::isa<arith::TruncFOp>(op) && isHeldAsBits(type))
    return narrowTo(k, operands.front(), type);
  if (mlir::isa<arith::ExtFOp>(op) && isHeldAsBits(op->getOperand(0).getType()))
    return widen(operands.front(), op->getOperand(0).getType());
  if (mlir::isa<math::ExpOp>(op))
    return exp(operands.front());
  if (mlir::isa<math::LogOp>(op))
    return log(operands.front());
  if (mlir::isa<math::AtanOp>(op))
    return arctangent(operands.front());
  if (mlir::isa<math::SinOp, math::CosOp>(op))
    return sine(operands.front(), mlir::isa<math::CosOp>(op) ? 1 : 0);

  mlir::Operation* copy = k.clone(*op);
  copy->setOperands(llvm::SmallVector<mlir::Value>(operands.begin(), operands.end()));
  copy->getResult(0).setType(k.vectorOf(type));
  return {k, copy->getResult(0)};
}

// e^x = 2^n e^r, with n the integer nearest to x / ln 2, from -127 to 128. As an exponent field the
// least gives zero. The greatest would give infinity, though e^r may be below 1, so the largest f32
// stands in for 2^128.
Val exp(Val x) {
  Emitter& e = x.emitter();
  constexpr double kRounder = 0x1.8p23 + 127; // Adding it leaves n + 127 in the low bits.
  // A minimax fit for |r| <= ln 2 / 2, with a relative error of 3.1e-9.
  constexpr std::array kSeries = {1.0,          1.0,           0.499999934,  0.166665201,
                                  0.0416683942, 0.00836878044, 0.00138144666};
  x = atMost(atLeast(x, -88), 89);
  const Val shifted = fma(x, std::numbers::log2e, kRounder);
  const Val n = shifted - kRounder;
  const Val r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  const Val power = bitcast(bitcast(shifted, e.getI32Type()) << 23, e.getF32Type());
  return polynomial(r, kSeries.size(), [&](int i) { return kSeries.at(i); }) *
         atMost(power, std::numeric_limits<float>::max());
}

// e^x = 2^n 2^r. One FMA takes n off, whose error is that of an x that is rounded once more.
Val softmaxExp(Val x) {
  Emitter& e = x.emitter();
  constexpr double kRounder = 0x1.8p23 + 127;
  // A minimax fit for |r| <= 1 / 2, with a relative error of 9.2e-8.
  constexpr std::array kSeries = {1.0,          0.693146978,   0.240222421, // NOLINT(*-std-numbers)
                                  0.0555073374, 0.00967151279, 0.00132647273};
  x = atLeast(x, -88);
  const Val shifted = fma(x, std::numbers::log2e, kRounder);
  const Val r = fma(x, std::numbers::log2e, Num(kRounder).like(x) - shifted);
  const Val power = bitcast(bitcast(shifted, e.getI32Type()) << 23, e.getF32Type());
  return polynomial(r, kSeries.size(), [&](int i) { return kSeries.at(i); }) * power;
}

// log x = n ln 2 + 2 atanh((m - 1) / (m + 1)), with x = 2^n m and m within a factor sqrt 2 of 1.
Val log(Val x) {
  Emitter& e = x.emitter();
  constexpr int kSqrtHalf = 0x3F3504F3;
  constexpr int kMantissa = 0x007FFFFF;
  const Val bits = bitcast(x, e.getI32Type()) - kSqrtHalf;
  const Val m = bitcast((bits & kMantissa) + kSqrtHalf, e.getF32Type());
  const Val n = convert(bits & ~kMantissa, e.getF32Type()) * 0x1p-23;

  const Val below = m - 1;
  const Val s = below / (m + 1);
  const Val atanh = s * polynomial(s * s, 5, [](int i) { return 2.0 / (2 * i + 1); });
  const Val finite = fma(n, kLn2High, fma(n, kLn2Low, atanh));
  const Val notPositive = select(x == 0, Num(-HUGE_VAL).like(x), static_cast<double>(NAN));
  return select(x > 0, select(x < HUGE_VAL, finite, x), notPositive);
}

Val widen(Val x, mlir::Type element) {
  if (ir::isFp8(element))
    return widenFp8(x, element);
  return element.isBF16() ? widenBf16(x) : convert(x, x.emitter().getF32Type());
}

Val narrowTo(KernelBuilder& k, Val x, mlir::Type element) {
  if (ir::isFp8(element))
    return narrowToFp8(x, element);
  return element.isBF16() ? narrowToBf16(k, x) : convert(x, element);
}

} // namespace ingot::codegen::cpu
