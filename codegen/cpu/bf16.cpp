#include "codegen/cpu/bf16.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace ingot::codegen::cpu {
namespace {

int64_t lanesOf(Val x) { return mlir::cast<mlir::VectorType>(x.type()).getNumElements(); }

/// `count` lanes, each taken from `a` followed by `b`.
Val pick(Val a, Val b, int64_t count, llvm::function_ref<int64_t(int64_t)> source) {
  return a.emitter().emit<mlir::vector::ShuffleOp>(a, b,
                                                   llvm::map_to_vector(llvm::seq(count), source));
}

/// The same bytes as elements of any width.
Val reinterpret(Val x, mlir::Type element) {
  const int64_t bytes = lanesOf(x) * ir::bytesOf(x.element());
  const auto type = mlir::VectorType::get(bytes / ir::bytesOf(element), element);
  return {x.emitter(), mlir::LLVM::BitcastOp::create(x.emitter(), type, x)};
}

Val instruction(KernelBuilder& k, llvm::StringRef name, mlir::Type result,
                mlir::ValueRange operands) {
  k.usesBf16Instructions = true;
  const mlir::StringAttr intrinsic = k.getStringAttr("llvm.x86.avx512bf16." + name + ".512");
  return {k, mlir::LLVM::CallIntrinsicOp::create(k, result, intrinsic, operands).getResult(0)};
}

Val narrowByInstruction(KernelBuilder& k, Val x) {
  const int64_t half = lanesOf(x) / 2;
  const mlir::Type result = x.typeWith(k.getBF16Type());
  if (lanesOf(x) == k.target.lanes)
    return reinterpret(instruction(k, "cvtneps2bf16", result, {x}), k.getI16Type());
  const Val low = pick(x, x, half, std::identity());
  const Val high = pick(x, x, half, [&](int64_t i) { return half + i; });
  if (half == k.target.lanes)
    return reinterpret(instruction(k, "cvtne2ps2bf16", result, {high, low}), k.getI16Type());
  const Val first = narrowByInstruction(k, low);
  return pick(first, narrowByInstruction(k, high), 2 * half, std::identity());
}

Val earlierOf(Val pairs) {
  return bitcast(bitcast(pairs, pairs.emitter().getI32Type()) & 0xFFFF0000, pairs.element());
}

Val laterOf(Val pairs) {
  return bitcast(bitcast(pairs, pairs.emitter().getI32Type()) << 16, pairs.element());
}

} // namespace

Val widenBf16(Val bits) {
  Emitter& e = bits.emitter();
  const Val wide = e.emit<mlir::arith::ExtUIOp>(bits.typeWith(e.getI32Type()), bits);
  return bitcast(wide << 16, e.getF32Type());
}

Val upperHalves(Val x) {
  Emitter& e = x.emitter();
  return resize(bitcast(x, e.getI32Type()) >> 16, e.getI16Type());
}

Val narrowToBf16(KernelBuilder& k, Val x) {
  if (k.target.bf16 == Bf16Products::native && lanesOf(x) >= k.target.lanes)
    return narrowByInstruction(k, x);
  const Val bits = bitcast(x, k.getI32Type());
  const Val rounded = bits + (((bits >> 16) & 1) + 0x7FFF);
  // The carry could reach a NaN's sign, or make a subnormal normal: doubling makes the one quiet
  // and the other zero.
  const Val isSpecial =
      k.emit<mlir::arith::CmpFOp>(mlir::arith::CmpFPredicate::UEQ, x, Num(0).like(x));
  return upperHalves(select(isSpecial, bitcast(x + x, k.getI32Type()), rounded));
}

Val pairUp(Val earlier, Val later) {
  const int64_t lanes = lanesOf(earlier);
  const Val halves =
      pick(later, earlier, 2 * lanes, [&](int64_t i) { return i % 2 * lanes + i / 2; });
  return reinterpret(halves, earlier.emitter().getF32Type());
}

Val pairNeighbours(Val bits) {
  const Val swapped = pick(bits, bits, lanesOf(bits), [](int64_t i) { return i ^ 1; });
  return reinterpret(swapped, bits.emitter().getF32Type());
}

Val dotPairs(KernelBuilder& k, Val a, Val b, Val sum) {
  if (k.target.bf16 == Bf16Products::native) {
    const Val left = reinterpret(a, k.getBF16Type());
    return instruction(k, "dpbf16ps", sum.type(), {sum, left, reinterpret(b, k.getBF16Type())});
  }
  const Val earlier = earlierOf(a);
  sum = fma(earlier, earlierOf(b), sum);
  const Val later = laterOf(a);
  return fma(later, laterOf(b), sum);
}

} // namespace ingot::codegen::cpu
