#include "frontend/graph/op_site.h"
#include "ir/transforms/copier.h"

#include <ingot/ops.h>
#include <ingot/regions.h>

#include <atomic>

namespace ingot {

using detail::OpSite;

namespace {

struct OpenRegions {
  int fp32Regions = 0;
  /// The numbers of the recompute regions, the outermost first.
  std::vector<int64_t> recomputes;
};

thread_local OpenRegions openRegions;
/// These numbers only tell regions apart: an exported module numbers its regions afresh.
std::atomic<int64_t> recomputesBegun;

} // namespace

detail::Region::Region(Kind kind) : kind_(kind) {
  if (kind == Kind::fp32)
    ++openRegions.fp32Regions;
  else
    openRegions.recomputes.push_back(recomputesBegun++);
}

detail::Region::~Region() {
  if (kind_ == Kind::fp32)
    --openRegions.fp32Regions;
  else
    openRegions.recomputes.pop_back();
}

bool detail::insideFp32Region() { return openRegions.fp32Regions > 0; }

void detail::addRegionAttributes(ir::Builder& b) {
  if (insideFp32Region())
    b.addAttribute(ir::kFp32);
  if (!openRegions.recomputes.empty())
    b.addAttribute(ir::kRecompute, b.getDenseI64ArrayAttr(openRegions.recomputes));
}

void detail::leaveFp32Region(Tensor& output) {
  if (!output.defined() || output.dtype() != f32 || output.rank() == 0)
    return;
  OpSite site(Here::current(), output);
  const mlir::Value value = site.use(output);
  site.builder().setLoc(value.getLoc());
  output = site.finish(site.builder().apply<ir::BoundaryOp>(value));
}

Tensor fp32Residual(const Tensor& x, const Tensor& branch, Here here) {
  const CallSite site(here);
  const detail::Region region(detail::Region::Kind::fp32);
  return x + branch;
}

Tensor stopGradient(const Tensor& x, Here here) {
  OpSite site(here, x);
  return site.finish(site.builder().apply<ir::StopGradientOp>(site.use(x)));
}

Tensor withDerivative(const Tensor& value, const std::vector<Tensor>& inputs,
                      const Derivative& derivative, Here here) {
  OpSite site(here, value);
  ir::Builder& b = site.builder();
  const mlir::Value result = site.use(value, "a value with a derivative", {f32});
  const auto sources = llvm::map_to_vector(inputs, [&](const Tensor& input) -> mlir::Value {
    return site.use(input, "an input of a derivative", {f32});
  });
  if (!derivative)
    site.fail("the derivative is an empty function");

  // The derivative's ops are made in the graph, after this one, and then copied into its region.
  auto op = b.make<ir::CustomDerivativeOp>(result.getType(), result, sources, mlir::ValueRange());
  const mlir::Value gradient = site.graph().addPlaceholder(result.getType(), b.getLoc());
  const std::vector<Tensor> gradients = derivative(site.finish(gradient));
  if (gradients.size() != inputs.size())
    site.fail("the derivative gives {} gradients for {} inputs", gradients.size(), inputs.size());

  // `isBeforeInBlock` would number the whole graph again for each derivative.
  llvm::DenseSet<mlir::Operation*> ownOps;
  for (mlir::Operation* own = op->getNextNode(); own; own = own->getNextNode())
    ownOps.insert(own);

  mlir::OpBuilder inside(b.getContext());
  mlir::Block* body = inside.createBlock(&op.getDerivative(), {}, result.getType(), b.getLoc());
  ir::Copier copier(inside);
  copier.leaf = [&](mlir::Value x) -> mlir::Value {
    if (x == gradient)
      return body->getArgument(0);
    if (ownOps.contains(x.getDefiningOp()))
      return {};
    op.getSavedMutable().append(x);
    return body->addArgument(x.getType(), x.getLoc());
  };
  llvm::SmallVector<mlir::Value> yielded;
  for (auto [share, input] : llvm::zip(gradients, inputs)) {
    if (share.defined() && share.shape() != input.shape())
      site.fail("the derivative gives {} for the input {}", toString(share.shape()),
                toString(input.shape()));
    yielded.push_back(copier.copy(share.defined() ? site.use(share, "a gradient", {f32})
                                                  : site.constant(input.shape(), f32, 0)));
  }
  ir::YieldOp::create(inside, b.getLoc(), yielded);
  return site.finish(op);
}

} // namespace ingot
