#include "ir/analysis/addend.h"

#include "ir/analysis/indexing.h"
#include "ir/module.h"

namespace ingot::ir {
namespace {

/// Looks through views, copies and the boundaries of fusions.
Value sourceOf(Value value) {
  value = stripViews(value);
  if (auto copy = value.getDefiningOp<CopyOp>())
    return sourceOf(copy.getX());
  if (auto fusion = value.getDefiningOp<FusionOp>())
    return sourceOf(fusion.yielded()[mlir::cast<mlir::OpResult>(value).getResultNumber()]);
  auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
  auto fusion = argument ? mlir::dyn_cast<FusionOp>(argument.getOwner()->getParentOp()) : nullptr;
  return fusion ? sourceOf(fusion.getOperand(argument.getArgNumber())) : value;
}

bool isFirstMicroBatch(Value condition) {
  auto compare = sourceOf(condition).getDefiningOp<CompareOp>();
  if (!compare || compare.getComparison() != Comparison::eq || splatOf(compare->getOperand(1)) != 0)
    return false;
  auto read = sourceOf(compare->getOperand(0)).getDefiningOp<ReadOp>();
  return read && read.getState() == kMicroBatch;
}

std::optional<ProductSum> sumOf(Value value) {
  auto add = value.getDefiningOp<AddOp>();
  if (!add || !elementOf(value).isF32() || add->getOperand(0) == add->getOperand(1))
    return std::nullopt;
  std::optional<ProductSum> sum;
  for (const unsigned side : {0, 1}) {
    auto product = add->getOperand(side).getDefiningOp<MatmulOp>();
    if (product && (!sum || sum->product->isBeforeInBlock(product)))
      sum = {product, add->getOperand(1 - side)};
  }
  // A library may add to a scaled sum without rounding it, which another plan's kernel would do.
  return sum && sum->product.getExtras().empty() ? sum : std::nullopt;
}

} // namespace

std::optional<ProductSum> productSumOf(Value value) {
  auto select = value.getDefiningOp<SelectOp>();
  std::optional<ProductSum> sum = sumOf(select ? select->getOperand(2) : value);
  if (!sum || !Value(sum->product).hasNUses(select ? 2 : 1))
    return std::nullopt;
  if (select && (select->getOperand(1).getDefiningOp() != sum->product ||
                 !select->getOperand(2).hasOneUse() || !isFirstMicroBatch(select->getOperand(0))))
    return std::nullopt;
  sum->accumulates = select != nullptr;
  return sum;
}

} // namespace ingot::ir
