#include "frontend/graph/op_site.h"
#include "ir/transforms/differentiate.h"
#include "ir/transforms/ordering.h"

#include <ingot/grad.h>

namespace ingot {

using detail::OpSite;

namespace {

/// A scan's body and an expert are copied op by op, which not every derivative allows.
void checkNesting(const OpSite& site, mlir::Operation* first) {
  const detail::GraphRecord& graph = site.graph();
  for (mlir::Operation* op = first; op; op = op->getNextNode()) {
    if (mlir::isa<ir::ScanOp>(op) && (graph.expertTrace || !graph.scanPositions.empty()))
      site.fail("inside a scan or an expert, grad cannot go back through a scan outside it");
    if (graph.expertTrace && mlir::isa<ir::AttentionGradOp>(op))
      site.fail("inside an expert, grad cannot go back through attention");
  }
}

} // namespace

std::vector<Tensor> grad(const Tensor& y, const std::vector<Tensor>& xs, Here here) {
  OpSite site(here, y);
  const mlir::Value result = site.use(y, "what grad differentiates", {f32});
  if (y.rank() != 0)
    site.fail("grad needs a scalar, not {}; take its sum", toString(y.shape()));
  llvm::SmallVector<mlir::Operation*> ops = ir::opsBehind(result);
  llvm::DenseSet<mlir::Value> used = {result};
  for (mlir::Operation* op : ops)
    used.insert_range(op->getOperands());
  // A gradient may be constant, and then no longer shows what it was computed from.
  const bool isNested =
      llvm::any_of(site.graph().gradients, [&](mlir::Value x) { return used.contains(x); });
  llvm::SmallVector<mlir::Value> sources;
  for (const Tensor& x : xs) {
    sources.push_back(site.use(x, "the variable of grad", {f32}));
    if (!isNested && !used.contains(sources.back()))
      site.fail("grad's scalar is not computed from this {} tensor; make the tensor first, and "
                "compute the scalar from it",
                toString(x.shape()));
  }

  const mlir::Value seed = site.constant({}, f32, 1);
  ir::Differentiator differentiator(std::move(ops), site.graph().ops->getTerminator());
  differentiator.annotate = detail::addRegionAttributes;
  differentiator.run(result, seed, sources);
  checkNesting(site, seed.getDefiningOp());

  std::vector<Tensor> gradients;
  for (const mlir::Value source : sources) {
    mlir::Value gradient = differentiator.gradientOf(source);
    if (!gradient)
      gradient = site.builder().like(source, 0);
    site.graph().gradients.insert(gradient);
    gradients.push_back(site.finish(gradient));
  }
  return gradients;
}

Tensor grad(const Tensor& y, const Tensor& x, Here here) {
  return grad(y, std::vector{x}, here).front();
}

} // namespace ingot
