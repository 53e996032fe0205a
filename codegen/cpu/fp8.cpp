#include "codegen/cpu/fp8.h"

#include "codegen/kernel/scalar_ops.h"
#include "ir/interpreter/array.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <cmath>

namespace ingot::codegen::cpu {
namespace {

constexpr int kSign = 0x80;
/// A NaN in both formats.
constexpr int kAllOnes = 0x7F;

/// How a format differs from f32.
struct Format {
  explicit Format(mlir::Type type)
      : Format(mlir::cast<mlir::FloatType>(type).getFloatSemantics()) {}
  explicit Format(const llvm::fltSemantics& semantics)
      : fractionBits(static_cast<int>(llvm::APFloat::semanticsPrecision(semantics)) - 1),
        minExponent(llvm::APFloat::semanticsMinExponent(semantics)),
        largestBits(llvm::APFloat::getLargest(semantics).bitcastToAPInt().getSExtValue()) {}

  int droppedBits() const { return 23 - fractionBits; }
  /// What the exponent field of an f32 has more, in its place.
  int extraBias() const { return (126 + minExponent) << 23; }
  /// The spacing of the subnormal numbers.
  double step() const { return std::ldexp(1, minExponent - fractionBits); }

  int fractionBits;
  int minExponent;
  int64_t largestBits;
};

} // namespace

Val widenFp8(Val bits, mlir::Type format) {
  Emitter& e = bits.emitter();
  const Format f(format);
  const Val wide = e.emit<mlir::arith::ExtUIOp>(bits.typeWith(e.getI32Type()), bits);
  const Val code = wide & kAllOnes;
  const Val normal = bitcast((code << f.droppedBits()) + f.extraBias(), e.getF32Type());
  const Val subnormal = convert(code, e.getF32Type()) * f.step();
  // No cast makes an infinity.
  const Val magnitude = select(
      code <= f.largestBits, select(code < (1 << f.fractionBits), subnormal, normal), double{NAN});
  return bitcast(bitcast(magnitude, e.getI32Type()) | ((wide & kSign) << 24), e.getF32Type());
}

Val narrowToFp8(Val x, mlir::Type format) {
  Emitter& e = x.emitter();
  const Format f(format);
  const auto bitsOf = [&](Val real) { return bitcast(real, e.getI32Type()); };
  const Val magnitude = atMost(e.emit<mlir::math::AbsFOp>(x), ir::largestOf(format));
  const Val bits = bitsOf(magnitude);
  const Val half = ((bits >> f.droppedBits()) & 1) + ((1 << (f.droppedBits() - 1)) - 1);
  const Val normal = (bits - f.extraBias() + half) >> f.droppedBits();
  // Adding 2^23 steps leaves the nearest number of steps in the low bits.
  const Val subnormal = bitsOf(magnitude + (f.step() * 0x1p23)) & kAllOnes;
  const Val code = select(magnitude < std::ldexp(1, f.minExponent), subnormal, normal);
  const Val sign = (bitsOf(x) >> 24) & kSign;
  return resize(select(isNan(x), Num(kAllOnes).like(code), code) | sign, e.getI8Type());
}

} // namespace ingot::codegen::cpu
