// Reductions, matmul and the losses that sum over classes or targets.

#include "frontend/graph/op_site.h"

#include <ingot/ops.h>

namespace ingot {

using detail::OpSite;

namespace {

Tensor reduce(ir::Reducer reducer, const Tensor& x, const Axes& axes, Here here) {
  OpSite site(here, x);
  const mlir::Value value = site.use(
      x, fmt::format("the operand of {}", ir::stringifyReducer(reducer).str()), {f32, i32});
  ir::Dims reduced;
  for (int axis : axes.list.value_or(std::vector<int>())) {
    if (llvm::is_contained(reduced, site.axisOf(value, axis)))
      site.fail("axis {} of {} is named twice", axis, toString(x.shape()));
    reduced.push_back(site.axisOf(value, axis));
  }
  if (!axes.list)
    llvm::append_range(reduced, llvm::seq(ir::rankOf(value)));

  const mlir::Value result = site.builder().reduce(reducer, value, reduced);
  ir::Dims shape;
  for (auto [axis, size] : llvm::enumerate(ir::shapeOf(result)))
    if (axes.kept || !llvm::is_contained(reduced, static_cast<int64_t>(axis)))
      shape.push_back(size);
  return site.finishFrom(value, site.builder().reshape(result, shape));
}

/// [..., K] as [rows, K].
mlir::Value flattenRows(ir::Builder& b, mlir::Value x) {
  return b.reshape(x, {ir::product(ir::shapeOf(x).drop_back()), ir::shapeOf(x).back()});
}

} // namespace

Tensor sum(const Tensor& x, const Axes& axes, Here here) {
  return reduce(ir::Reducer::sum, x, axes, here);
}
Tensor max(const Tensor& x, const Axes& axes, Here here) {
  return reduce(ir::Reducer::max, x, axes, here);
}
Tensor min(const Tensor& x, const Axes& axes, Here here) {
  return reduce(ir::Reducer::min, x, axes, here);
}

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, Here here) {
  OpSite site(here, {a, b, bias});
  ir::Builder& builder = site.builder();
  const mlir::Value lhs = site.use(a, "the left operand of matmul", {f32});
  const mlir::Value rhs = site.use(b, "the right operand of matmul", {f32});
  if (b.rank() < 2 || a.rank() < (b.rank() == 2 ? 1 : 2) || a.size(-1) != b.size(-2))
    site.fail("cannot multiply the matrices {} and {}", toString(a.shape()), toString(b.shape()));
  const mlir::Value addend = bias.defined() ? site.use(bias, "a bias", {f32}) : mlir::Value();
  if (addend && (b.rank() != 2 || bias.shape() != Shape{b.size(-1)}))
    site.fail("cannot add the bias {} to a product with {}", toString(bias.shape()),
              toString(b.shape()));

  if (b.rank() == 2) {
    Shape shape = a.shape();
    shape.back() = b.size(-1);
    site.checkShape(shape);
    return site.finish(
        builder.reshape(builder.matmul(flattenRows(builder, lhs), rhs, addend), shape));
  }
  const ir::Dims batch = site.commonShape("match the matmul batches", ir::shapeOf(lhs).drop_back(2),
                                          ir::shapeOf(rhs).drop_back(2));
  auto batched = [&](mlir::Value x) {
    ir::Dims shape = batch;
    llvm::append_range(shape, ir::shapeOf(x).take_back(2));
    return site.broadcast(x, shape, "");
  };
  const mlir::Value left = batched(lhs);
  return site.finish(builder.matmul(left, batched(rhs)));
}

Tensor crossEntropyPerLabel(const Tensor& logits, const Tensor& labels, int32_t ignored,
                            Here here) {
  OpSite site(here, {logits, labels});
  ir::Builder& b = site.builder();
  const mlir::Value scores = site.use(logits, "logits", {f32});
  const mlir::Value targets = site.use(labels, "labels", {i32});
  if (logits.rank() == 0 || ir::shapeOf(scores).drop_back() != ir::shapeOf(targets))
    site.fail("cannot match the logits {} with the labels {}", toString(logits.shape()),
              toString(labels.shape()));
  const int64_t rows = ir::countOf(targets);
  const mlir::Value matrix = flattenRows(b, scores);
  const mlir::Value loss = b.apply<ir::CrossEntropyOp>(site.typeOf({rows}, f32), matrix,
                                                       b.reshape(targets, {rows}), ignored);
  return site.finish(b.reshape(loss, labels.shape()));
}

Tensor meanOverStep(const Tensor& total, const Tensor& count, Here here) {
  OpSite site(here, {total, count});
  const mlir::Value numerator = site.use(total, "a total", {f32});
  const mlir::Value denominator = site.use(count, "a count", {f32});
  if (total.rank() != 0 || count.rank() != 0)
    site.fail("a total and its count must be scalars, not {} and {}", toString(total.shape()),
              toString(count.shape()));
  return site.finish(site.builder().apply<ir::StepMeanOp>(numerator, denominator));
}

} // namespace ingot
