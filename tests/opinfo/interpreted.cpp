#include "frontend/graph/records.h"
#include "ir/along.h"
#include "ir/interpreter/loops.h"
#include "ir/transforms/ordering.h"
#include "tests/opinfo/evaluation.h"

#include <ingot/error.h>

namespace ingot::test {
namespace {

/// The interpreter itself would clamp the index.
void checkIndices(mlir::Operation& op, const ir::Frame& frame) {
  const auto check = [&](mlir::Value indices, int64_t axis) {
    const int64_t limit = ir::shapeOf(op.getOperand(0))[axis];
    const mlir::StringAttr message = ir::kRequirement.of(&op);
    for (const double index : frame[indices].elements)
      if (index < 0 || index >= static_cast<double>(limit))
        throw InputError(message ? message.str() : "an index is out of range");
  };
  if (auto rows = mlir::dyn_cast<ir::GatherOp>(op))
    check(rows.getIndices(), 0);
  if (auto pick = mlir::dyn_cast<ir::GatherAlongOp>(op); pick && pick.getChecked())
    check(pick.getIndices(), pick.getAxis());
  if (auto put = mlir::dyn_cast<ir::ScatterAlongOp>(op); put && put.getChecked())
    check(put.getIndices(), put.getAxis());
}

} // namespace

std::vector<Numbers> interpreted(const Graph& graph, const Inputs& inputs,
                                 const std::vector<Tensor>& wanted) {
  const detail::GraphRecord& record = *detail::Access::record(graph);
  ir::Frame frame;
  frame.set(record.training, ir::Array({}, 1));
  frame.set(record.predicting, ir::Array({}, 0));
  for (const auto& [name, value] : record.inputs) {
    ir::Array array(ir::shapeOf(value));
    array.elements = inputs.at(name).second;
    frame.set(value, std::move(array));
  }
  llvm::SmallVector<mlir::Value> roots;
  for (const Tensor& tensor : wanted)
    roots.push_back(detail::Access::node(tensor)->value);

  const ir::Scans scans(ir::opsBehind(roots));
  ir::LoopRunner loops(scans);
  for (mlir::Operation* op : scans.order()) {
    if (scans.varies(op))
      continue;
    if (auto read = mlir::dyn_cast<ir::ReadOp>(op))
      frame.set(read, ir::Array(ir::shapeOf(read)));
    else if (ir::isScanOp(op))
      loops.run(*op, frame, checkIndices);
    else
      ir::evaluate(*op, frame, checkIndices);
  }
  std::vector<Numbers> results;
  for (const mlir::Value root : roots)
    results.push_back(frame[root].elements);
  return results;
}

} // namespace ingot::test
