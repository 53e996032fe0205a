#include "ir/builder.h"
#include "ir/interpreter/interpreter.h"

#include <mlir/IR/IRMapping.h>

namespace ingot::ir {

Gradients CopyOp::derive(Builder& /*b*/, Term g) { return {g}; }

bool StopGradientOp::passesGradient(unsigned /*operand*/) { return false; }
Gradients StopGradientOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }

Gradients BoundaryOp::derive(Builder& b, Term g) { return {b.apply<BoundaryOp>(g)}; }

bool StepMeanOp::passesGradient(unsigned operand) { return operand == 0; }
Gradients StepMeanOp::derive(Builder& b, Term g) { return {b.apply<StepMeanOp>(g, getCount())}; }

DimensionRule CustomDerivativeOp::dimensionRule() {
  DimensionRule rule = DimensionRule::elementwise(*this);
  for (unsigned i = 1; i < getNumOperands(); ++i)
    rule.operands[i].assign(rankOf(getOperand(i)), DimensionRule::kAlone);
  return rule;
}

bool CustomDerivativeOp::passesGradient(unsigned operand) {
  return operand >= 1 && operand <= getInputs().size();
}

Gradients CustomDerivativeOp::derive(Builder& b, Term g) {
  mlir::IRMapping values;
  values.map(getBody()->getArgument(0), Value(g));
  // A second derivative that goes through the value takes this derivative again.
  for (auto [argument, saved] : llvm::zip(getBody()->getArguments().drop_front(), getSaved()))
    values.map(argument, saved == getValue() ? getResult() : saved);
  for (Operation& op : getBody()->without_terminator())
    b.annotate(b.clone(op, values));
  Gradients gradients = {Value()};
  for (Value gradient : getBody()->getTerminator()->getOperands())
    gradients.push_back(values.lookup(gradient));
  return gradients;
}

Arrays CustomDerivativeOp::evaluate(Frame& frame) { return {frame[getValue()]}; }

mlir::LogicalResult CustomDerivativeOp::verifyRegions() {
  SmallVector<Type> arguments = {getType()};
  llvm::append_range(arguments, getSaved().getTypes());
  if (!llvm::equal(getBody()->getArgumentTypes(), arguments))
    return emitOpError() << "needs a region that takes " << arguments;
  if (!llvm::equal(getBody()->back().getOperandTypes(), getInputs().getTypes()))
    return emitOpError() << "needs a region that yields " << getInputs().getTypes();
  return mlir::success();
}

void IngotDialect::addMarkOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/marks.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/marks.cpp.inc"
