#include "frontend/graph/op_site.h"

#include <ingot/ops.h>

namespace ingot {

using detail::OpSite;

Tensor reshape(const Tensor& x, const Shape& shape, Here here) {
  OpSite site(here, x);
  const mlir::Value value = site.use(x);
  ir::Dims sizes(shape.begin(), shape.end());
  if (auto* rest = llvm::find(sizes, -1); rest != sizes.end()) {
    *rest = 1;
    if (llvm::all_of(sizes, [](int64_t size) { return size > 0; })) {
      site.checkShape(sizes);
      *rest = std::max<int64_t>(ir::countOf(value) / ir::product(sizes), 1);
    }
  }
  const bool positive = llvm::all_of(sizes, [](int64_t size) { return size > 0; });
  if (positive)
    site.checkShape(sizes);
  if (!positive || ir::product(sizes) != ir::countOf(value))
    site.fail("cannot reshape {} to {}", toString(x.shape()), toString(shape));
  return site.finishFrom(value, site.builder().reshape(value, sizes));
}

Tensor permute(const Tensor& x, const std::vector<int>& order, Here here) {
  OpSite site(here, x);
  const mlir::Value value = site.use(x);
  const auto axes = llvm::map_to_vector(order, [&](int axis) { return site.axisOf(value, axis); });
  if (!std::ranges::is_permutation(axes, llvm::to_vector(llvm::seq(ir::rankOf(value)))))
    site.fail("cannot put the axes of {} in the order [{}]", toString(x.shape()),
              fmt::join(order, ","));
  return site.finishFrom(value, site.builder().transpose(value, axes));
}

Tensor transpose(const Tensor& x, int first, int second, Here here) {
  OpSite site(here, x);
  const mlir::Value value = site.use(x);
  auto order = llvm::to_vector(llvm::seq(ir::rankOf(value)));
  const int64_t axis = site.axisOf(value, first);
  std::swap(order[axis], order[site.axisOf(value, second)]);
  return site.finishFrom(value, site.builder().transpose(value, order));
}

Tensor broadcast(const Tensor& x, const Shape& shape, Here here) {
  OpSite site(here, x);
  const mlir::Value value = site.use(x);
  return site.finishFrom(value, site.broadcast(value, shape, ""));
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, Here here) {
  OpSite site(here, x);
  const mlir::Value value = site.use(x);
  const int64_t along = site.axisOf(value, axis);
  if (start < 0 || start >= stop || stop > x.shape()[along])
    site.fail("cannot take [{}, {}) of axis {} of {}", start, stop, axis, toString(x.shape()));
  return site.finishFrom(value, site.builder().slice(value, along, start, stop - start));
}

Tensor concat(const std::vector<Tensor>& pieces, int axis, Here here) {
  if (pieces.empty())
    detail::failAt(here, nullptr, "concat needs at least one piece");
  OpSite site(here, pieces);
  const Tensor& first = pieces.front();
  const int64_t along = site.axisOf(site.use(first), axis);
  llvm::SmallVector<mlir::Value> values;
  for (const Tensor& piece : pieces) {
    values.push_back(site.use(piece, "every piece", {first.dtype()}));
    Shape others = piece.shape();
    if (piece.rank() == first.rank())
      others[along] = first.shape()[along];
    if (others != first.shape())
      site.fail("cannot concat {} and {} along axis {}", toString(first.shape()),
                toString(piece.shape()), axis);
  }
  return site.finishFrom(values.front(), site.builder().concat(values, along));
}

Tensor take(const Tensor& table, const Tensor& indices, Here here) {
  OpSite site(here, {table, indices});
  ir::Builder& b = site.builder();
  const mlir::Value rows = site.use(table);
  const mlir::Value picks = site.use(indices, "indices", {i32});
  if (table.rank() == 0)
    site.fail("cannot take rows of a scalar");
  const llvm::ArrayRef<int64_t> rest = ir::shapeOf(rows).drop_front();
  ir::Dims shape(ir::shapeOf(picks));
  llvm::append_range(shape, rest);
  site.checkShape(shape);

  const mlir::Value matrix = b.reshape(rows, {table.shape().front(), ir::product(rest)});
  const mlir::Type type = ir::typeOf(rows).clone({ir::countOf(picks), ir::product(rest)});
  const mlir::Value taken =
      b.apply<ir::GatherOp>(type, matrix, b.reshape(picks, {ir::countOf(picks)}));
  return site.finish(b.reshape(taken, shape));
}

Tensor scatterAdd(const Tensor& table, const Tensor& indices, const Tensor& updates, Here here) {
  OpSite site(here, {table, indices, updates});
  ir::Builder& b = site.builder();
  const mlir::Value base = site.use(table, "the table of scatterAdd", {f32});
  const mlir::Value picks = site.use(indices, "indices", {i32});
  const mlir::Value terms = site.use(updates, "updates", {f32});
  if (table.rank() == 0)
    site.fail("cannot add to rows of a scalar");
  const llvm::ArrayRef<int64_t> rest = ir::shapeOf(base).drop_front();
  ir::Dims shape(ir::shapeOf(picks));
  llvm::append_range(shape, rest);

  const mlir::Value matrix = b.reshape(base, {table.shape().front(), ir::product(rest)});
  const mlir::Value rows = b.reshape(site.broadcast(terms, shape, "the updates "),
                                     {ir::countOf(picks), ir::product(rest)});
  const mlir::Value sums = b.apply<ir::ScatterAddOp>(matrix.getType(), matrix,
                                                     b.reshape(picks, {ir::countOf(picks)}), rows);
  return site.finish(b.reshape(sums, table.shape()));
}

} // namespace ingot
