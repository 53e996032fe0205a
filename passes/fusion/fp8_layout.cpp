#include "passes/fusion/fp8_layout.h"

namespace ingot::passes {
namespace {

/// Swaps the last two axes, by undoing a transpose where there is one.
Value swapped(Builder& b, Value matrices) {
  auto transpose = matrices.getDefiningOp<TransposeOp>();
  if (!transpose)
    return b.transpose(matrices);
  Dims order(transpose.getOrder());
  std::swap(order.end()[-2], order.end()[-1]);
  return b.transpose(transpose.getX(), order);
}

/// The same rows in a dense buffer, each padded.
Value inDenseRows(Builder& b, Value rows) {
  Dims padding(shapeOf(rows));
  padding.back() = (kFp8Multiple - padding.back() % kFp8Multiple) % kFp8Multiple;
  if (padding.back() > 0)
    return b.concat({rows, b.constant(padding, elementOf(rows), 0)}, rankOf(rows) - 1);
  Value source = rows;
  while (auto reshape = source.getDefiningOp<ReshapeOp>())
    source = reshape.getX();
  return source.getDefiningOp<View>() ? b.apply<CopyOp>(rows) : rows;
}

} // namespace

void layOutFp8Operands(Function entry) {
  // By side. The products of one input's layers share its transposed copy.
  std::array<llvm::DenseMap<Value, Value>, 2> laidOut;
  for (MatmulOp product : entry.getOps<MatmulOp>()) {
    if (product.getScales().empty())
      continue;
    Builder b = Builder::before(product);
    for (const unsigned side : {0, 1}) {
      const Value operand = product->getOperand(side);
      Value& result = laidOut.at(side)[operand];
      if (!result)
        result = side == 0 ? inDenseRows(b, operand)
                           : Value(b.transpose(inDenseRows(b, swapped(b, operand))));
      product->setOperand(side, result);
    }
  }
}

} // namespace ingot::passes
