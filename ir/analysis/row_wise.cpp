#include "ir/analysis/row_wise.h"

namespace ingot::ir {
namespace {

/// Whether a row's position matters, although the op's dimension rule names axis 0.
bool usesPositions(Operation* op) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<ScatterAddOp, PutRowsOp, UpdateRowsOp, ConstantOp, IotaOp, RandomOp>(
          [](auto) { return true; })
      .Case([](UpdateSliceOp update) { return rankOf(update.getStarts()) == 0; })
      .Case<AttentionOp, AttentionGradOp>([](auto own) { return own.getStream() != nullptr; })
      .Case<GroupedMatmulOp>([](auto product) { return product.getSorted(); })
      .Default(false);
}

} // namespace

Dims withRows(Value value, int64_t rows, int64_t wanted) {
  Dims shape(shapeOf(value));
  shape[0] = shape[0] / rows * wanted;
  return shape;
}

std::optional<llvm::SmallBitVector> rowOperandsOf(Operation* op, int64_t rows) {
  const auto isInRows = [&](Value value) { return hasRows(value, rows); };
  if (op->getNumResults() == 0 || !llvm::all_of(op->getResults(), isInRows))
    return std::nullopt;
  llvm::SmallBitVector found(op->getNumOperands());
  if (mlir::isa<ReshapeOp, AllReduceOp>(op))
    return isInRows(op->getOperand(0)) ? std::optional(found.set()) : std::nullopt;
  auto primitive = mlir::dyn_cast<Primitive>(op);
  if (!primitive || usesPositions(op))
    return std::nullopt;

  const DimensionRule rule = primitive.dimensionRule();
  const int name = rule.results.front().front();
  if (name == DimensionRule::kAlone ||
      llvm::any_of(rule.results, [&](const auto& axes) { return axes.front() != name; }))
    return std::nullopt;
  for (auto [position, axes] :
       llvm::enumerate(llvm::ArrayRef(rule.operands).take_front(found.size()))) {
    found[position] = llvm::is_contained(axes, name);
    if (found[position] && axes.front() != name)
      return std::nullopt;
  }
  return found;
}

Value repeatedRowOf(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast && shapeOf(broadcast.getX())[0] == 1 ? Value(broadcast.getX()) : Value();
}

} // namespace ingot::ir
