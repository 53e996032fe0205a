#include "ir/interpreter/interpreter.h"

#include "ir/interpreter/loops.h"
#include "ir/memory_space.h"
#include "ir/stages.h"

namespace ingot::ir {
namespace {

Arrays resultsOf(mlir::Block& block, const Frame& frame) {
  Arrays results;
  for (Value value : block.getTerminator()->getOperands())
    results.push_back(frame[value]);
  return results;
}

/// There is a frame for each rank.
void exchange(Collective op, std::vector<Frame>& frames) {
  const RankGroup group = op.group();
  for (int64_t rank = 0; rank < std::ssize(frames); ++rank) {
    Arrays members;
    for (int64_t position = 0; position < group.size; ++position)
      for (const Value operand : op->getOperands())
        members.push_back(frames.at(group.member(rank, position))[operand]);
    frames[rank].set(op->getResult(0), op.exchange(members, group.positionOf(rank)).front());
  }
}

} // namespace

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

void evaluate(Operation& op, Frame& frame, const OpObserver& observer) {
  Arrays results;
  if (mlir::isa<TransferOp, HandOverOp>(op)) {
    results = {Array(shapeOf(op.getResult(0)))};
    results.front().elements = frame[op.getOperand(0)].elements;
  } else if (auto fusion = mlir::dyn_cast<FusionOp>(op)) {
    Frame inner(frame.isFp64());
    for (mlir::BlockArgument argument : fusion.getBody()->getArguments())
      inner.set(argument, frame[op.getOperand(argument.getArgNumber())]);
    for (Operation& fused : fusion.getBody()->without_terminator())
      evaluate(fused, inner, observer);
    results = resultsOf(*fusion.getBody(), inner);
  } else {
    results = mlir::cast<Primitive>(op).evaluate(frame);
  }
  for (auto [result, array] : llvm::zip_equal(op.getResults(), results))
    frame.set(result, std::move(array));
  if (observer)
    observer(op, frame);
}

Interpreter::Interpreter(mlir::ModuleOp module, bool fp64) : fp64_(fp64) {
  for (StateOp declared : module.getOps<StateOp>())
    state[declared.getSymName().str()] =
        Array(mlir::cast<mlir::ShapedType>(declared.getType()).getShape(), declared.fillValue());
}

Arrays Interpreter::run(Function entry, const NamedArrays& inputs) {
  return runTogether(*this, entry, inputs).front();
}

std::vector<Arrays> Interpreter::runTogether(llvm::MutableArrayRef<Interpreter> ranks,
                                             Function entry, ArrayRef<NamedArrays> inputs) {
  std::vector<Frame> frames;
  for (auto [number, rank] : llvm::enumerate(ranks)) {
    if (auto own = rank.state.find(kRank); own != rank.state.end())
      own->second.elements = {static_cast<double>(number)};
    Frame& frame = frames.emplace_back(rank.fp64_);
    for (mlir::BlockArgument argument : entry.getArguments())
      frame.set(argument, inputs[number].at(inputName(argument).str()));
  }
  std::vector<NamedArrays> written(ranks.size());
  const Scans scans(entry.front());
  std::vector<LoopRunner> loops(ranks.size(), LoopRunner(scans));
  for (Operation* op : scans.order()) {
    if (auto collective = mlir::dyn_cast<Collective>(op)) {
      exchange(collective, frames);
    } else if (!scans.varies(op)) {
      for (auto [rank, frame, writes, own] : llvm::zip(ranks, frames, written, loops)) {
        if (isScanOp(op))
          own.run(*op, frame, rank.observer);
        else
          rank.runOp(*op, frame, writes);
      }
    }
  }
  std::vector<Arrays> results;
  for (auto [rank, frame, writes] : llvm::zip(ranks, frames, written)) {
    for (auto& [name, array] : writes)
      rank.state[name] = std::move(array);
    results.push_back(resultsOf(entry.front(), frame));
  }
  return results;
}

void Interpreter::runOp(Operation& op, Frame& frame, NamedArrays& written) {
  if (auto read = mlir::dyn_cast<ReadOp>(op)) {
    frame.set(read, state.at(read.getState().str()));
  } else if (auto write = mlir::dyn_cast<StateWrite>(op)) {
    Array& next = written[write.getState().str()] = frame[write.getValue()];
    if (auto sum = mlir::dyn_cast<AccumulateOp>(op); sum && frame[sum.getFirst()].elements[0] == 0)
      for (auto [x, earlier] : llvm::zip(next.elements, state.at(write.getState().str()).elements))
        x = frame.round(earlier + x, elementOf(write.getValue()));
  } else {
    evaluate(op, frame, observer);
    return;
  }
  if (observer)
    observer(op, frame);
}

} // namespace ingot::ir
