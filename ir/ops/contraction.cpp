#include "ir/grouped.h"
#include "ir/interpreter/array.h"

namespace ingot::ir {
namespace {

/// `bias %b scales %left, %right`, where either part may be absent.
mlir::ParseResult parseExtras(mlir::OpAsmParser& parser,
                              llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>& extras) {
  const auto next = [&] { return parser.parseOperand(extras.emplace_back()); };
  if (mlir::succeeded(parser.parseOptionalKeyword("bias")) && next())
    return mlir::failure();
  return mlir::failure(mlir::succeeded(parser.parseOptionalKeyword("scales")) &&
                       (next() || parser.parseComma() || next()));
}

void printExtras(mlir::OpAsmPrinter& printer, MatmulOp op, mlir::OperandRange /*extras*/) {
  if (op.getBias())
    printer << " bias " << op.getBias();
  if (!op.getScales().empty())
    printer << " scales " << op.getScales();
}

} // namespace

mlir::LogicalResult ReduceOp::verify() {
  Dims shape(shapeOf(getX()));
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= previous || axis >= std::ssize(shape))
      return emitOpError() << "needs ascending axes of " << describe(shapeOf(getX())) << ", not "
                           << describe(getAxes());
    shape[axis] = 1;
    previous = axis;
  }
  if (ArrayRef(shape) != shapeOf(*this))
    return emitOpError() << "gives " << describe(shape) << ", not " << describe(shapeOf(*this));
  return mlir::success();
}

DimensionRule ReduceOp::dimensionRule() {
  DimensionRule rule = DimensionRule::elementwise(*this);
  for (int64_t axis : getAxes())
    rule.results.front()[axis] = DimensionRule::kAlone;
  return rule;
}

Gradients ReduceOp::derive(Builder& b, Term g) {
  const ArrayRef<int64_t> shape = shapeOf(getX());
  if (getReducer() == Reducer::sum)
    return {b.broadcast(g, shape)};
  // The elements that tie for the extreme share its gradient.
  const Value extreme = b.compare(Comparison::eq, getX(), getResult());
  const Value ties = b.reduce(Reducer::sum, b.cast(extreme, b.getF32Type()), getAxes());
  return {b.onlyWhere(extreme, b.broadcast(g / ties, shape))};
}

mlir::LogicalResult BlockSumsOp::verify() {
  const auto block = static_cast<int64_t>(getBlock());
  if (block < 1 || shapeOf(*this) != ArrayRef(llvm::divideCeilSigned(countOf(getX()), block)))
    return emitOpError() << "cannot give " << describe(shapeOf(*this)) << " from "
                         << describe(shapeOf(getX())) << " in blocks of " << block;
  return mlir::success();
}

DimensionRule BlockSumsOp::dimensionRule() {
  return DimensionRule::parse(std::string(rankOf(getX()), '.') + "->.");
}

Gradients BlockSumsOp::derive(Builder& /*b*/, Term /*g*/) { return refuseSecondDerivative(*this); }

mlir::LogicalResult MatmulOp::verify() {
  if (rankOf(*this) < 2)
    return emitOpError() << "needs matrices, not " << describe(shapeOf(*this));
  const Type left = elementOf(getLhs());
  const Type right = elementOf(getRhs());
  if (isFp8(left) ? !isFp8(right) : left != right)
    return emitOpError() << "cannot multiply " << left << " by " << right;
  if (getScales().size() != (isFp8(left) ? 2 : 0) ||
      llvm::any_of(getScales(), [](Value scale) { return !elementOf(scale).isF32(); }))
    return emitOpError("needs two f32 scales for fp8 operands, and none for others");
  return mlir::success();
}

DimensionRule MatmulOp::dimensionRule() {
  const std::string operands = getBias() ? "*mk,*kn,n" : "*mk,*kn";
  return DimensionRule::parse(operands + std::string(getScales().size(), ',') + "->*mn",
                              static_cast<int>(rankOf(*this)) - 2);
}

Gradients MatmulOp::derive(Builder& b, Term g) {
  Gradients gradients(getNumOperands());
  if (getBias()) {
    const auto rows = llvm::to_vector(llvm::seq(rankOf(g) - 1));
    gradients[2] = b.reshape(b.reduce(Reducer::sum, g, rows), shapeOf(getBias()));
  }
  // The left gradient goes last: the rest of the backward pass finds it still in the cache.
  gradients[1] = b.matmul(b.transpose(getLhs()), g);
  gradients[0] = b.matmul(g, b.transpose(getRhs()));
  return gradients;
}

void IngotDialect::addContractionOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/contraction.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/contraction.cpp.inc"
