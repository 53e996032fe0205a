#include "ir/analysis/heads.h"

#include "ir/scans.h"
#include "ir/target.h"

namespace ingot::ir {
namespace {

/// Rows of 16-bit logits start on 16 bytes if this divides their length.
constexpr int64_t kAlignedClasses = 8;

/// The ranks that will share out the classes of a head with this weight.
int64_t ranksSharing(Value weight) {
  while (mlir::isa_and_nonnull<CastOp, TransposeOp>(weight.getDefiningOp()))
    weight = weight.getDefiningOp()->getOperand(0);
  auto read = weight.getDefiningOp<ReadOp>();
  if (!read)
    return 1;
  auto module = read->getParentOfType<mlir::ModuleOp>();
  return module.lookupSymbol(read.getState())->hasAttr(kSplitHint) ? meshOf(read).getTensor() : 1;
}

} // namespace

bool isContraction(Operation* op) {
  auto primitive = mlir::dyn_cast<Primitive>(op);
  return primitive && primitive.precisionRule().kind == PrecisionClass::contraction;
}

llvm::DenseSet<Operation*> headsAmong(ArrayRef<Operation*> ops) {
  llvm::DenseSet<Value> feedsProduct;
  llvm::DenseSet<Operation*> heads;
  for (Operation* op : llvm::reverse(ops)) {
    const bool isFollowed =
        llvm::any_of(op->getResults(), [&](Value result) { return feedsProduct.contains(result); });
    // What a loop hands on meets the products of its next step.
    if (isFollowed || isContraction(op) || mlir::isa<EndScanOp>(op))
      feedsProduct.insert_range(op->getOperands());
    if (!isFollowed && isContraction(op))
      heads.insert(op);
  }
  return heads;
}

SmallVector<MatmulOp> wideningHeadsOf(mlir::Block& entry) {
  const auto forward = llvm::filter_to_vector(
      llvm::make_pointer_range(entry), [](Operation* op) { return !op->hasAttr(kBackward); });
  const llvm::DenseSet<Operation*> heads = headsAmong(forward);
  SmallVector<MatmulOp> found;
  for (MatmulOp matmul : entry.getOps<MatmulOp>())
    if (heads.contains(matmul) && rankOf(matmul) == 2 &&
        shapeOf(matmul)[1] > shapeOf(matmul.getLhs())[1])
      found.push_back(matmul);
  if (!found.empty()) {
    const Scans scans(entry);
    llvm::erase_if(found, [&](Operation* matmul) { return scans.varies(matmul); });
  }
  return found;
}

int64_t classPaddingOf(Value weight) {
  const Target& target = Target::of(weight.getParentRegion()->getParentOfType<mlir::ModuleOp>());
  const int64_t ranks = ranksSharing(weight);
  const int64_t own = llvm::divideCeilSigned(shapeOf(weight)[0], ranks);
  return own % kAlignedClasses == 0 ? 0 : ranks * (llvm::alignTo(own, target.classMultiple) - own);
}

Value withClasses(Builder& b, Value perClass, int64_t padding) {
  if (!perClass || padding == 0)
    return perClass;
  Dims shape(shapeOf(perClass));
  shape[0] = padding;
  return b.concat({perClass, b.constant(shape, elementOf(perClass), 0)}, 0);
}

} // namespace ingot::ir
