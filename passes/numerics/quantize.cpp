// Gives each marked matmul fp8 operands, by current scaling. Needs the 16-bit roundings, and whole
// tensors: sharding then completes each maximum as it does any reduction. No mark is left.
//
// A tensor has one scale, its format's largest number over its own. Activations and weights round
// to E4M3, and gradients to E5M2. The product multiplies its sum by the inverses of both scales.
// The backward pass reads the forward pass's activations, but rounds a weight again with the same
// scale, so that no fp8 copy of the model waits for it.
//
//   %y = ingot.matmul %x, %w {ingot.quantized}   =>   %s = 448 / max(abs(%x))
//                                                     %x8 = ingot.cast (%x * %s) : f8E4M3FN
//                                                     %y = ingot.matmul %x8, %w8 scales 1 / %s, ...

#include "ir/element_types.h"
#include "ir/interpreter/array.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// The least maximum that a scale is made from. The product of two inverses is then normal in f32.
constexpr double kLeastMaximum = 1e-12;

Value untransposed(Value value) {
  while (auto transpose = value.getDefiningOp<TransposeOp>())
    value = transpose.getX();
  return value;
}

/// Either format holds a splat exactly, and a library cannot multiply E5M2 by E5M2.
bool isSplat(Value rounded) {
  auto cast = rounded.getDefiningOp<CastOp>();
  return cast && splatOf(cast.getX());
}

/// `rounded` under the transposes that lead to `operand`.
Value transposedLike(Builder& b, Value rounded, Value operand) {
  auto transpose = operand.getDefiningOp<TransposeOp>();
  return transpose ? b.transpose(transposedLike(b, rounded, transpose.getX()), transpose.getOrder())
                   : rounded;
}

class Quantizer {
public:
  void run(Function entry) {
    for (MatmulOp product : llvm::to_vector(entry.getOps<MatmulOp>()))
      if (product->hasAttr(kQuantized))
        quantize(product);
    for (Operation& op : entry.front())
      op.removeDiscardableAttr(kQuantized);
    eraseDeadOps(entry.front());
  }

private:
  struct Quantized {
    Type format;
    Value scale, inverse;
    Value rounded = {};
    /// The backward pass must make its own `rounded`.
    bool isForwardWeight = false;
  };

  void quantize(MatmulOp product) {
    Builder b = Builder::before(product);
    const bool isBackward = product->hasAttr(kBackward);
    SmallVector<Value, 2> inverses;
    for (const unsigned side : {0, 1}) {
      const Value operand = product->getOperand(side);
      const Value source = untransposed(operand);
      auto [known, isNew] = tensors_.try_emplace(source);
      Quantized& tensor = known->second;
      if (isNew) {
        // What the backward pass does not share with the forward pass is a gradient, or a splat.
        const bool isGradient = isBackward && !isSplat(source);
        tensor = scaled(b, source, isGradient ? DType::e5m2 : DType::e4m3);
        tensor.isForwardWeight = !isBackward && side == 1;
      }
      if (isNew || (isBackward && std::exchange(tensor.isForwardWeight, false)))
        tensor.rounded = b.cast(b.cast(source, b.getF32Type()) * tensor.scale, tensor.format);
      product->setOperand(side, transposedLike(b, tensor.rounded, operand));
      inverses.push_back(tensor.inverse);
    }
    product.getExtrasMutable().append(inverses);
  }

  static Quantized scaled(Builder& b, Value source, DType dtype) {
    const Type format = elementType(*b.getContext(), dtype);
    const Value magnitudes = b.apply<AbsOp>(b.cast(source, b.getF32Type()));
    // The rows come first, since their maxima fuse into the kernel that makes the rows.
    const Value ofRows = b.reduce(Reducer::max, magnitudes, {rankOf(source) - 1});
    const Value ofAll = b.reduceAll(Reducer::max, ofRows);
    const Value maximum = b.apply<MaxOp>(ofAll, b.like(ofAll, kLeastMaximum));
    const Value scale = b.like(maximum, largestOf(format)) / maximum;
    return {format, scale, b.like(scale, 1) / scale};
  }

  /// By the 16-bit value, without its transposes.
  llvm::DenseMap<Value, Quantized> tensors_;
};

} // namespace

void quantize(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>())
    if (llvm::any_of(entry.front(), [](Operation& op) { return op.hasAttr(kQuantized); }))
      Quantizer().run(entry);
}

} // namespace ingot::passes
