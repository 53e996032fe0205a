#include "ir/convolution.h"

#include "ir/interpreter/array.h"
#include "ir/transforms/sliding.h"

namespace ingot::ir {
namespace {

template <class Op> mlir::LogicalResult verifyConvolution(Op op, Value x, Value weight, Value y) {
  const Geometry geometry = Geometry::of(op);
  const int64_t axes = std::ssize(geometry.strides);
  auto fits = [&](ArrayRef<int64_t> numbers, int64_t least) {
    return std::ssize(numbers) == axes && axes > 0 && *llvm::min_element(numbers) >= least;
  };
  if (!fits(geometry.strides, 1) || !fits(geometry.dilations, 1) || !fits(geometry.padding, 0))
    return op.emitOpError() << "cannot slide with the strides " << describe(geometry.strides)
                            << ", the dilations " << describe(geometry.dilations)
                            << " and the padding " << describe(geometry.padding);
  for (Value tensor : {x, weight, y})
    if (rankOf(tensor) != axes + 2)
      return op.emitOpError() << "needs rank " << axes + 2 << " where it has "
                              << describe(shapeOf(tensor));
  if (geometry.groups < 1 || shapeOf(weight).back() % geometry.groups != 0 ||
      shapeOf(weight)[axes] * geometry.groups != shapeOf(x).back())
    return op.emitOpError() << "cannot apply the weight " << describe(shapeOf(weight)) << " to "
                            << describe(shapeOf(x)) << " in " << geometry.groups << " groups";
  if (elementOf(op->getOperand(0)) != elementOf(op->getOperand(1)))
    return op.emitOpError() << "cannot multiply " << elementOf(op->getOperand(0)) << " by "
                            << elementOf(op->getOperand(1));
  return mlir::success();
}

/// '_' in `einsum` stands for the spatial axes. The bias, its last operand, may be absent.
template <class Op> DimensionRule ruleOf(Op op, llvm::StringRef einsum) {
  std::string spelled;
  for (const char letter : einsum)
    spelled += letter == '_' ? std::string(op.getStrides().size(), '.') : std::string(1, letter);
  DimensionRule rule = DimensionRule::parse(spelled);
  rule.operands.truncate(op->getNumOperands());
  return rule;
}

Value biasGradient(Builder& b, Term g, Value bias) {
  if (!bias)
    return {};
  return b.reshape(b.reduce(Reducer::sum, g, llvm::to_vector(llvm::seq(rankOf(g) - 1))),
                   shapeOf(bias));
}

} // namespace

mlir::LogicalResult ConvolutionOp::verify() {
  return verifyConvolution(*this, getX(), getWeight(), *this);
}

DimensionRule ConvolutionOp::dimensionRule() { return ruleOf(*this, "n_.,_.o,o->n_o"); }

// As in a matmul's derivative, the data's gradient goes last.
Gradients ConvolutionOp::derive(Builder& b, Term g) {
  const Geometry geometry = Geometry::of(*this);
  const Value dBias = biasGradient(b, g, getBias());
  const Value dWeight = geometry.apply<FilterGradientOp>(b, getWeight().getType(), getX(), g);
  return {geometry.apply<TransposedConvolutionOp>(b, getX().getType(), g, getWeight(), Value()),
          dWeight, dBias};
}

mlir::LogicalResult TransposedConvolutionOp::verify() {
  return verifyConvolution(*this, *this, getWeight(), getY());
}

DimensionRule TransposedConvolutionOp::dimensionRule() { return ruleOf(*this, "n_o,_.o,c->n_c"); }

Gradients TransposedConvolutionOp::derive(Builder& b, Term g) {
  const Geometry geometry = Geometry::of(*this);
  const Value dBias = biasGradient(b, g, getBias());
  const Value dWeight = geometry.apply<FilterGradientOp>(b, getWeight().getType(), g, getY());
  return {geometry.apply<ConvolutionOp>(b, getY().getType(), g, getWeight(), Value()), dWeight,
          dBias};
}

mlir::LogicalResult FilterGradientOp::verify() {
  return verifyConvolution(*this, getX(), *this, getY());
}

DimensionRule FilterGradientOp::dimensionRule() { return ruleOf(*this, "n_.,n_o->_.o"); }

Gradients FilterGradientOp::derive(Builder& b, Term g) {
  const Geometry geometry = Geometry::of(*this);
  const Value dX = geometry.apply<TransposedConvolutionOp>(b, getX().getType(), getY(), g, Value());
  return {dX, geometry.apply<ConvolutionOp>(b, getY().getType(), getX(), g, Value())};
}

mlir::LogicalResult WindowsOp::verify() {
  const ArrayRef<int64_t> shape = shapeOf(*this);
  if (getAxis() >= shapeOf(getX()).size() || rankOf(*this) != rankOf(getX()) + 1)
    return emitOpError() << "cannot make " << describe(shape) << " from axis " << getAxis()
                         << " of " << describe(shapeOf(getX()));
  const Slide slide = Slide::of(*this);
  if (slide.stride < 1 || slide.dilation < 1 || slide.end() > shapeOf(getX())[getAxis()])
    return emitOpError() << "cannot fit " << slide.count << " windows of " << slide.size
                         << " with stride " << slide.stride << " and dilation " << slide.dilation
                         << " into " << shapeOf(getX())[getAxis()] << " positions";
  return mlir::success();
}

DimensionRule WindowsOp::dimensionRule() {
  DimensionRule::Axes operand(llvm::to_vector(llvm::seq<int>(rankOf(getX()))));
  operand[getAxis()] = DimensionRule::kAlone;
  DimensionRule::Axes result = operand;
  result.insert(result.begin() + getAxis(), DimensionRule::kAlone);
  return {{operand}, {result}};
}

Layout WindowsOp::layout() {
  const Slide slide = Slide::of(*this);
  Dims strides = Layout::dense(shapeOf(getX())).strides;
  const int64_t step = std::exchange(strides[getAxis()], strides[getAxis()] * slide.dilation);
  strides.insert(strides.begin() + getAxis(), step * slide.stride);
  return {shapeOf(*this), strides};
}

// Each tap's gradient is spaced out by the stride and moved to where that tap lies.
Gradients WindowsOp::derive(Builder& b, Term g) {
  const Slide slide = Slide::of(*this);
  const auto axis = static_cast<int64_t>(getAxis());
  const int64_t length = shapeOf(getX())[axis];
  Dims spaced(shapeOf(getX()));
  spaced[axis] = slide.count * slide.stride;
  Term total = b.like(getX(), 0);
  for (const int64_t tap : llvm::seq(slide.size)) {
    const int64_t start = tap * slide.dilation;
    const Value own = pad(b, b.slice(g, axis + 1, tap, 1), axis + 1, 0, slide.stride - 1);
    total = total + b.slice(pad(b, b.reshape(own, spaced), axis, start, length), axis, 0, length);
  }
  return {total};
}

void IngotDialect::addConvolutionOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/convolution.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/convolution.cpp.inc"
