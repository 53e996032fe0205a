#include "frontend/graph/weight_uses.h"

#include "ir/analysis/heads.h"
#include "ir/analysis/indexing.h"
#include "ir/convolution.h"
#include "ir/transforms/ordering.h"

namespace ingot::detail {
namespace {

WeightUse useBy(mlir::Operation* op, bool isHead) {
  if (mlir::isa<ir::GatherOp>(op) && !op->hasAttr(ir::kRouted))
    return WeightUse::table;
  if (!mlir::isa<ir::MatmulOp, ir::GroupedMatmulOp>(op) && !ir::isConvolution(op))
    return WeightUse::other;
  if (isHead)
    return WeightUse::head;
  return ir::isConvolution(op) ? WeightUse::kernel : WeightUse::matrix;
}

/// A table that is the head too is a head, and a penalty on a matrix leaves it a matrix.
WeightUse chiefOf(const std::set<WeightUse>& uses) {
  if (uses.contains(WeightUse::head))
    return WeightUse::head;
  if (uses.contains(WeightUse::table))
    return uses.size() == 1 ? WeightUse::table : WeightUse::other;
  if (uses.contains(WeightUse::kernel))
    return WeightUse::kernel;
  return uses.contains(WeightUse::matrix) ? WeightUse::matrix : WeightUse::other;
}

} // namespace

std::map<std::string, WeightUse> weightUsesIn(const GraphRecord& graph, mlir::Value loss) {
  const llvm::SmallVector<mlir::Operation*> ops = ir::opsBehind(loss);
  const llvm::DenseSet<mlir::Operation*> heads = ir::headsAmong(ops);
  std::map<std::string, std::set<WeightUse>> uses;
  for (mlir::Operation* op : ops)
    for (const mlir::Value operand : op->getOperands())
      if (auto read = ir::stripViews(operand).getDefiningOp<ir::ReadOp>();
          read && !mlir::isa<ir::View>(op) && graph.parameters.contains(read.getState()))
        uses[read.getState().str()].insert(useBy(op, heads.contains(op)));
  std::map<std::string, WeightUse> chief;
  for (const auto& [path, own] : uses)
    chief[path] = chiefOf(own);
  return chief;
}

} // namespace ingot::detail
