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

/// Whether the last axis of a convolution's `filter` is axis 0 of the parameter that it views.
bool hasOutputsFirst(mlir::Value filter) {
  if (auto transpose = filter.getDefiningOp<ir::TransposeOp>())
    return transpose.getOrder().back() == 0;
  const llvm::ArrayRef<int64_t> own = ir::shapeOf(ir::stripViews(filter));
  return !own.empty() && own != ir::shapeOf(filter) && own.front() == ir::shapeOf(filter).back();
}

} // namespace

std::map<std::string, ParameterUse> weightUsesIn(const GraphRecord& graph, mlir::Value loss) {
  const llvm::SmallVector<mlir::Operation*> ops = ir::opsBehind(loss);
  const llvm::DenseSet<mlir::Operation*> heads = ir::headsAmong(ops);
  std::map<std::string, std::set<WeightUse>> uses;
  std::map<std::string, ParameterUse> chief;
  for (mlir::Operation* op : ops)
    for (const mlir::Value operand : op->getOperands())
      if (auto read = ir::stripViews(operand).getDefiningOp<ir::ReadOp>();
          read && !mlir::isa<ir::View>(op) && graph.parameters.contains(read.getState())) {
        uses[read.getState().str()].insert(useBy(op, heads.contains(op)));
        chief[read.getState().str()].hasOutputsFirst |=
            ir::isConvolution(op) && hasOutputsFirst(operand);
      }
  for (const auto& [path, own] : uses)
    chief[path].use = chiefOf(own);
  return chief;
}

} // namespace ingot::detail
