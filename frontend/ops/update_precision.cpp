// 16-bit arithmetic in an optimizer's rule, which the precision pass leaves alone.

#include "frontend/graph/op_site.h"

namespace ingot {

using detail::OpSite;

namespace {

mlir::Type formatOf(OpSite& site, DType format) {
  if (format != f32 && format != bf16 && format != f16)
    site.fail("an update rounds to f32, bf16 or f16, not {}", toString(format));
  return ir::elementType(site.graph().context, format);
}

/// The cast comes before a transpose, so a matrix and its transpose share one rounded copy.
ir::Term narrowed(ir::Builder& b, mlir::Value x, mlir::Type format) {
  if (auto transpose = detail::unaliased(x).getDefiningOp<ir::TransposeOp>())
    return b.transpose(narrowed(b, transpose.getX(), format), transpose.getOrder());
  return b.cast(x, format);
}

} // namespace

Tensor Update::rounded(const Tensor& x, DType format, Here here) {
  OpSite site(here, detail::rootOf(step_->graph()));
  ir::Builder& b = site.builder();
  const mlir::Value value = site.use(x, "what an update rounds", {f32});
  return site.finish(b.cast(b.cast(value, formatOf(site, format)), b.getF32Type()));
}

Tensor Update::product(const Tensor& a, const Tensor& b, DType format, Here here) {
  OpSite site(here, detail::rootOf(step_->graph()));
  const mlir::Value lhs = site.use(a, "the left factor", {f32});
  const mlir::Value rhs = site.use(b, "the right factor", {f32});
  if (a.rank() != 2 || b.rank() != 2 || a.size(1) != b.size(0))
    site.fail("cannot multiply the matrices {} and {}", toString(a.shape()), toString(b.shape()));
  ir::Builder& builder = site.builder();
  const mlir::Value left = narrowed(builder, lhs, formatOf(site, format));
  return site.finish(builder.matmul(left, narrowed(builder, rhs, formatOf(site, format))));
}

} // namespace ingot
