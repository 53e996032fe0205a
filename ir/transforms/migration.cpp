#include "ir/transforms/migration.h"

#include "ir/builder.h"

namespace ingot::ir {
namespace {

bool isRealTensor(Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getElementType().isF32();
}

/// Format 3 has no `maximum`: its `lse` is the sum of the two statistics.
void addMaximum(AttentionOp op) {
  Builder b = Builder::before(op);
  const Type perQuery = op.getLse().getType();
  auto whole = b.make<AttentionOp>(mlir::TypeRange{op->getResultTypes()[0], perQuery, perQuery},
                                   op->getOperands(), op.getProperties());
  op->getResult(0).replaceAllUsesWith(whole->getResult(0));
  if (!op.getLse().use_empty())
    op.getLse().replaceAllUsesWith(b(whole.getLse()) + whole.getMaximum());
  op.erase();
}

/// To go with such a sum, the maximum is zero.
void addMaximum(AttentionGradOp op) {
  constexpr unsigned kLse = 4;
  if (op->getNumOperands() <= kLse || !isRealTensor(op->getOperand(kLse).getType()))
    return;
  op->insertOperands(kLse + 1, {Builder::before(op).like(op->getOperand(kLse), 0)});
  auto& sizes = op.getProperties().operandSegmentSizes;
  std::shift_right(sizes.begin() + kLse, sizes.end(), 1);
  sizes[kLse] = 1;
}

} // namespace

void migrate(mlir::ModuleOp module) {
  bool lacksMaximum = false;
  module.walk([&](AttentionOp op) {
    if (op->getNumResults() == 2 && isRealTensor(op->getResultTypes()[1])) {
      lacksMaximum = true;
      addMaximum(op);
    }
  });
  if (lacksMaximum)
    module.walk([](AttentionGradOp op) { addMaximum(op); });
}

} // namespace ingot::ir
