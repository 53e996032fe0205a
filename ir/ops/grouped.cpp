#include "ir/grouped.h"

#include "ir/along.h"

namespace ingot::ir {
namespace {

template <class Op>
Term build(Builder& b, const Grouped& like, Value lhs, Value rhs, const Dims& shape, Type element) {
  const mlir::IntegerAttr filled =
      like.filled == like.rows ? nullptr : b.getI64IntegerAttr(like.filled);
  return b.apply<Op>(mlir::RankedTensorType::get(shape, element ? element : b.getF32Type()), lhs,
                     rhs, like.groups, like.isSorted, filled);
}

template <class Op> Grouped fieldsOf(Op op, Value perRow, Value perGroup) {
  const int64_t rows = shapeOf(perRow)[0];
  return {.lhs = op.getLhs(),
          .rhs = op.getRhs(),
          .groups = op.getGroups(),
          .isOuter = std::is_same_v<Op, GroupedOuterOp>,
          .isSorted = op.getSorted(),
          .rows = rows,
          .count = shapeOf(perGroup)[0],
          .filled = std::min(static_cast<int64_t>(op.getFilled().value_or(rows)), rows)};
}

} // namespace

std::optional<Grouped> Grouped::of(Operation* op) {
  if (auto matmul = mlir::dyn_cast_or_null<GroupedMatmulOp>(op))
    return fieldsOf(matmul, matmul.getLhs(), matmul.getRhs());
  if (auto outer = mlir::dyn_cast_or_null<GroupedOuterOp>(op))
    return fieldsOf(outer, outer.getRhs(), outer.getResult());
  return std::nullopt;
}

Term Grouped::matmul(Builder& b, Value left, Value matrices, Type element) const {
  return build<GroupedMatmulOp>(b, *this, left, matrices, {rows, shapeOf(matrices)[2]}, element);
}

Term Grouped::outer(Builder& b, Value columns, Value right, Type element) const {
  return build<GroupedOuterOp>(b, *this, columns, right,
                               {count, shapeOf(columns)[0], shapeOf(right)[1]}, element);
}

int64_t Grouped::flops() const { return 2 * filled * (countOf(lhs) / rows) * shapeOf(rhs).back(); }

std::optional<int64_t> distinctChoicesIn(Value groups, int64_t count) {
  while (auto reshape = groups.getDefiningOp<ReshapeOp>())
    groups = reshape.getX();
  auto top = groups.getDefiningOp<ArgsortOp>();
  if (!top || shapeOf(top.getX()).back() > count)
    return std::nullopt;
  return shapeOf(top).back();
}

DimensionRule GroupedMatmulOp::dimensionRule() {
  return DimensionRule::parse(getSorted() ? "rk,gkn,g->rn" : "rk,gkn,r->rn");
}

Gradients GroupedMatmulOp::derive(Builder& b, Term g) {
  const Grouped own = *Grouped::of(*this);
  // As in a matmul's derivative, the rows' gradient goes last.
  const Value dMatrices = own.outer(b, b.transpose(getLhs()), g);
  return {own.matmul(b, g, b.transpose(getRhs())), dMatrices};
}

DimensionRule GroupedOuterOp::dimensionRule() {
  return DimensionRule::parse(getSorted() ? "kr,rn,g->gkn" : "kr,rn,r->gkn");
}

Gradients GroupedOuterOp::derive(Builder& b, Term g) {
  const Grouped own = *Grouped::of(*this);
  const Value dColumns = b.transpose(own.matmul(b, getRhs(), b.transpose(g)));
  return {dColumns, own.matmul(b, b.transpose(getLhs()), g)};
}

} // namespace ingot::ir
