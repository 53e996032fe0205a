#include "codegen/kernel/scalar_ops.h"

#include "runtime/base/nf4.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <cmath>

namespace ingot::codegen {

namespace arith = mlir::arith;
namespace math = mlir::math;

namespace {

/// `a` where it wins or is NaN, so a NaN on either side comes through.
Val extreme(Val aWins, Val a, Val b) {
  return select(a.element().isF32() ? aWins | isNan(a) : aWins, a, b);
}

Val saturateToInteger(Val x) {
  Emitter& e = x.emitter();
  const Val inRange = select(isNan(x), Num(0).like(x), atLeast(x, -0x1p31));
  const Val truncated = e.emit<arith::FPToSIOp>(x.typeWith(e.getI32Type()), inRange);
  return select(x >= 0x1p31, Num(INT32_MAX).like(truncated), truncated);
}

/// The two divisors at which the instruction would trap do not reach it.
Val quotient(Val a, Val b) {
  const Val isZero = b == 0;
  const Val negates = b == -1;
  const Val divided =
      a.emitter().emit<arith::DivSIOp>(a, select(isZero | negates, Num(1).like(b), b));
  const Val negated = -a;
  return select(isZero, b, select(negates, negated, divided));
}

/// The code's bits halve the levels in turn, which needs no table in memory.
Val nf4Element(Val codes, Val position, Val scale) {
  const Val factor = bitcast(scale, codes.emitter().getF32Type());
  const Val code = codes >> (((position & (nf4::kCodesInWord - 1)) << 2) ^ 4);
  Vals levels;
  for (const double level : nf4::kLevels)
    levels.push_back(Num(level).like(factor));
  for (int bit = 1; levels.size() > 1; bit *= 2) {
    const Val isSet = (code & bit) != 0;
    for (size_t i = 0; i < levels.size() / 2; ++i)
      levels[i] = select(isSet, levels[(2 * i) + 1], levels[2 * i]);
    levels.truncate(levels.size() / 2);
  }
  return levels.front() * factor;
}

} // namespace

Val emitPointwise(mlir::Operation* op, llvm::ArrayRef<Val> x) {
  Emitter& e = x.front().emitter();
  // Made without folding: libm's answer for a constant would differ from the back end's.
  if (const llvm::StringRef name = mlir::cast<ir::Primitive>(op).mathOp(); !name.empty()) {
    mlir::OperationState state(e.getLoc(), name, mlir::Value(x[0]), x[0].type());
    return {e, e.mlir::OpBuilder::create(state)->getResult(0)};
  }
  const bool isReal = x.front().element().isF32();
  return llvm::TypeSwitch<mlir::Operation*, Val>(op)
      .Case([&](ir::AddOp) { return x[0] + x[1]; })
      .Case([&](ir::SubOp) { return x[0] - x[1]; })
      .Case([&](ir::MulOp) { return x[0] * x[1]; })
      .Case([&](ir::DivOp) { return x[0] / x[1]; })
      .Case([&](ir::QuotientOp) { return quotient(x[0], x[1]); })
      .Case([&](ir::MaxOp) { return combine(ir::Reducer::max, x[0], x[1]); })
      .Case([&](ir::MinOp) { return combine(ir::Reducer::min, x[0], x[1]); })
      .Case([&](ir::AndOp) { return x[0] & x[1]; })
      .Case([&](ir::OrOp) { return x[0] | x[1]; })
      .Case([&](ir::NotOp) { return x[0] ^ 1; })
      .Case([&](ir::NegOp) { return -x[0]; })
      .Case([&](ir::AbsOp) { return isReal ? e.emit<math::AbsFOp>(x[0]) : atLeast(x[0], -x[0]); })
      .Case([&](ir::FmaOp) { return fma(x[0], x[1], x[2]); })
      .Case([&](ir::Nf4Op) { return nf4Element(x[0], x[1], x[2]); })
      .Case([&](ir::CompareOp test) { return compare(test.getComparison(), x[0], x[1]); })
      .Case([&](ir::SelectOp) { return select(x[0], x[1], x[2]); })
      .Case([&](ir::CastOp cast) { return convert(x[0], ir::elementOf(cast)); })
      .Case([&](ir::CopyOp) { return x[0]; })
      .DefaultUnreachable("a pointwise op without scalar code");
}

Val convert(Val x, mlir::Type element) {
  Emitter& e = x.emitter();
  const mlir::Type from = x.element();
  const mlir::Type type = x.typeWith(element);
  if (from == element)
    return x;
  if (element.isInteger(1))
    return x != 0;
  if (element.isInteger())
    return from.isInteger() ? resize(x, element) : saturateToInteger(x);
  if (from.isInteger())
    return e.emit<arith::SIToFPOp>(type, resize(x, e.getI32Type()));
  return {e, ir::isNarrow(from) ? mlir::Value(arith::ExtFOp::create(e, type, x, nullptr))
                                : mlir::Value(arith::TruncFOp::create(e, type, x))};
}

Val combine(ir::Reducer reducer, Val a, Val b) {
  if (reducer == ir::Reducer::sum)
    return a + b;
  return extreme(reducer == ir::Reducer::max ? a > b : a < b, a, b);
}

Val combine(ir::Combiner combiner, Val before, Val next) {
  if (combiner == ir::Combiner::max || combiner == ir::Combiner::min)
    return combine(combiner == ir::Combiner::max ? ir::Reducer::max : ir::Reducer::min, before,
                   next);
  if (combiner == ir::Combiner::replace)
    return next;
  return combiner == ir::Combiner::sum ? before + next : before * next;
}

Num identityOf(ir::Reducer reducer, mlir::Type element) {
  if (reducer == ir::Reducer::sum)
    return 0;
  if (element.isInteger())
    return reducer == ir::Reducer::max ? INT32_MIN : INT32_MAX;
  return reducer == ir::Reducer::max ? -HUGE_VAL : HUGE_VAL;
}

Words threefry(const Words& key, const Words& counter) {
  constexpr std::array<std::array<int, 4>, 2> kRotations = {{{13, 15, 26, 6}, {17, 29, 16, 24}}};
  constexpr int kParity = 0x1BD11BDA;
  std::array keys = {key[0], key[1], key[0] ^ key[1] ^ kParity};
  Val low = counter[0] + keys[0];
  Val high = counter[1] + keys[1];
  for (int block = 0; block < 5; ++block) {
    for (int bits : kRotations.at(block % 2)) {
      low = low + high;
      const Val left = high << bits;
      high = (left | (high >> (32 - bits))) ^ low;
    }
    std::ranges::rotate(keys, keys.begin() + 1);
    low = low + keys[0];
    high = high + (keys[1] + (block + 1));
  }
  return {low, high};
}

Words randomKey(llvm::ArrayRef<Val> stream, llvm::ArrayRef<Val> site) {
  return threefry(threefry({stream[0], stream[1]}, {stream[2], stream[3]}), {site[0], site[1]});
}

Val randomUniform(const Words& key, Val position) {
  Emitter& e = position.emitter();
  const Val low = resize(position, e.getI32Type());
  const Val high =
      position.element().isInteger(64) ? resize(position >> 32, e.getI32Type()) : Num(0).like(low);
  return convert(threefry(key, {low, high})[0] >> 8, e.getF32Type()) * 0x1p-24;
}

} // namespace ingot::codegen
