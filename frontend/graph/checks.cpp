#include "frontend/graph/op_site.h"
#include "ir/interpreter/interpreter.h"

#include <ingot/checks.h>
#include <ingot/ops.h>
#include <llvm/ADT/SetVector.h>

namespace ingot {

std::optional<std::vector<double>> constantValue(const Tensor& x, int64_t mostElements, Here here) {
  detail::OpSite site(here, x);
  const mlir::Value result = site.use(x);
  llvm::SetVector<mlir::Operation*> behind;
  const auto reach = [&](mlir::Value value) {
    mlir::Operation* op = value.getDefiningOp();
    if (!op || mlir::isa<ir::ReadOp, ir::ScanOp>(op) || ir::countOf(value) > mostElements)
      return false;
    behind.insert(op);
    return true;
  };
  if (!reach(result))
    return std::nullopt;
  for (size_t i = 0; i < behind.size(); ++i)
    if (!llvm::all_of(behind[i]->getOperands(), reach))
      return std::nullopt;

  auto ops = behind.takeVector();
  llvm::sort(ops, [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); });
  ir::Frame frame;
  for (mlir::Operation* op : ops)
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
