#include "ir/interpreter/interpreter.h"

namespace ingot::ir {

double Frame::round(double x, Type element) const {
  return fp64_ && mlir::isa<mlir::FloatType>(element) ? x : roundTo(x, element);
}

void Frame::set(Value value, Array array) {
  const Type element = elementOf(value);
  for (double& x : array.elements)
    x = round(x, element);
  values_[value] = std::move(array);
}

Array mapElements(Operation* op, const Frame& frame,
                  llvm::function_ref<double(ArrayRef<double>)> compute) {
  SmallVector<const Array*> operands;
  for (Value operand : op->getOperands())
    operands.push_back(&frame[operand]);
  Array result(operands.front()->shape);
  SmallVector<double> x(operands.size());
  for (size_t i = 0; i < result.elements.size(); ++i) {
    for (size_t j = 0; j < operands.size(); ++j)
      x[j] = operands[j]->elements[i];
    result.elements[i] = compute(x);
  }
  return result;
}

Interpreter::Interpreter(mlir::ModuleOp module, bool fp64) : fp64_(fp64) {
  for (StateOp declared : module.getOps<StateOp>())
    state[declared.getSymName().str()] =
        Array(mlir::cast<mlir::ShapedType>(declared.getType()).getShape(),
              declared.getFill().convertToDouble());
}

Arrays Interpreter::run(Function entry, const NamedArrays& inputs) {
  Frame frame(fp64_);
  for (mlir::BlockArgument argument : entry.getArguments())
    frame.set(argument, inputs.at(inputName(argument).str()));
  NamedArrays written;
  Arrays results = runBlock(entry.front(), frame, written);
  for (auto& [name, array] : written)
    state[name] = std::move(array);
  return results;
}

Arrays Interpreter::runBlock(mlir::Block& block, Frame& frame, NamedArrays& written) {
  for (Operation& op : block.without_terminator()) {
    Arrays results;
    if (auto read = mlir::dyn_cast<ReadOp>(op)) {
      results = {state.at(read.getState().str())};
    } else if (auto write = mlir::dyn_cast<WriteOp>(op)) {
      written[write.getState().str()] = frame[write.getValue()];
    } else if (auto fusion = mlir::dyn_cast<FusionOp>(op)) {
      Frame inner(fp64_);
      for (mlir::BlockArgument argument : fusion.getBody()->getArguments())
        inner.set(argument, frame[op.getOperand(argument.getArgNumber())]);
      results = runBlock(*fusion.getBody(), inner, written);
    } else {
      results = mlir::cast<Primitive>(op).evaluate(frame);
    }
    for (auto [result, array] : llvm::zip_equal(op.getResults(), results))
      frame.set(result, std::move(array));
  }
  Arrays results;
  for (Value value : block.getTerminator()->getOperands())
    results.push_back(frame[value]);
  return results;
}

} // namespace ingot::ir
