#include "frontend/graph/op_site.h"
#include "ir/interpreter/interpreter.h"

#include <ingot/checks.h>
#include <ingot/ops.h>
#include <llvm/ADT/SetVector.h>

namespace ingot {

std::optional<std::vector<double>> constantValue(const Tensor& x, int64_t mostElements, Here here) {
  detail::OpSite site(here, x);
  const mlir::Value result = site.use(x);
  // Depth first, since ordering ops by their places would number the whole graph again.
  llvm::SetVector<mlir::Operation*> ordered;
  for (llvm::SmallVector<mlir::Value> open = {result}; !open.empty();) {
    mlir::Operation* op = open.back().getDefiningOp();
    if (!op || mlir::isa<ir::ReadOp, ir::ScanOp>(op) || ir::countOf(open.back()) > mostElements)
      return std::nullopt;
    const size_t size = open.size();
    for (const mlir::Value operand : op->getOperands())
      if (!ordered.contains(operand.getDefiningOp()))
        open.push_back(operand);
    if (open.size() == size) {
      ordered.insert(op);
      open.pop_back();
    }
  }
  ir::Frame frame;
  for (mlir::Operation* op : ordered)
    ir::evaluate(*op, frame);
  return frame[result].elements;
}

Tensor checked(const Tensor& x, const Tensor& holds, std::string_view message, Here here) {
  const CallSite call(here);
  detail::OpSite site(here, {x, holds});
  site.use(x, "what is checked", {f32, i32});
  site.use(holds, "a condition", {boolean});
  // A lookup in a table of one zero, which the index 1 misses.
  const Tensor index = reshape(max(cast(!holds, i32)), {1});
  ir::Builder& b = site.builder();
  const mlir::Value picks = site.use(index);
  const mlir::Value table = b.iota({1, 1}, 0);
  auto lookup = b.make<ir::GatherOp>(table.getType(), table, picks);
  ir::kRequirement.set(lookup, b.getStringAttr(message));
  return x + cast(reshape(site.finish(lookup), {}), x.dtype());
}

} // namespace ingot
