#include "passes/schedule/batching.h"

#include "ir/memory_space.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// A fusion may keep operands of this many bytes alive until the end of its entry point.
constexpr int64_t kMostHeldBytes = 4 << 20;
/// The most bytes that hoisted fusions may keep alive from the start of the entry point on. The
/// bound is needed because a shard of a matrix is a vector too.
constexpr int64_t kMostHoistedBytes = 64 << 10;

/// If a fusion only rounds a state to a 16-bit vector, such as a bias, that state; otherwise null.
mlir::Attribute roundedState(FusionOp fusion) {
  if (fusion.getKind() != FusionKind::loop || fusion.getNumOperands() != 1 ||
      fusion.getNumResults() != 1 || placeOf(fusion) == Place::host)
    return {};
  auto read = fusion.getOperand(0).getDefiningOp<ReadOp>();
  const Value result = fusion.getResult(0);
  const bool isVector = rankOf(result) <= 1 && bytesOf(result) <= kMostHoistedBytes;
  return read && isHalf(elementOf(result)) && isVector && countOf(result) <= countOf(read)
             ? read.getStateAttr()
             : nullptr;
}

int64_t heldBytes(FusionOp fusion) {
  int64_t bytes = 0;
  for (Value operand : fusion.getOperands()) {
    // However small each is, all offloaded tensors must not be on the device at once.
    if (operand.getDefiningOp<TransferOp>() && countOf(operand) > 1)
      return INT64_MAX;
    if (!mlir::isa_and_nonnull<ReadOp, ConstantOp>(operand.getDefiningOp()))
      bytes += bytesOf(operand);
  }
  return bytes;
}

} // namespace

bool streams(FusionOp fusion) {
  return llvm::is_contained({FusionKind::loop, FusionKind::row, FusionKind::column},
                            fusion.getKind());
}

llvm::DenseSet<Operation*> hoistRoundings(Function entry) {
  SmallVector<FusionOp> roundings;
  // A second rounding of one weight is a recompute region's, and belongs to the backward pass.
  llvm::DenseSet<mlir::Attribute> rounded;
  for (FusionOp fusion : entry.getOps<FusionOp>())
    if (const mlir::Attribute state = roundedState(fusion); state && rounded.insert(state).second)
      roundings.push_back(fusion);
  for (FusionOp fusion : llvm::reverse(roundings)) {
    fusion->moveBefore(&entry.front().front());
    fusion.getOperand(0).getDefiningOp()->moveBefore(fusion);
  }
  return {roundings.begin(), roundings.end()};
}

void sinkSmallFusions(Function entry, const llvm::DenseSet<Operation*>& pinned) {
  llvm::DenseSet<Operation*> sinks;
  auto isAtEnd = [&](Operation* user) {
    return mlir::isa<WriteOp, mlir::func::ReturnOp>(user) || sinks.contains(user);
  };
  for (Operation& op : llvm::reverse(entry.front())) {
    auto fusion = mlir::dyn_cast<FusionOp>(op);
    const bool isSmall =
        fusion ? streams(fusion) && heldBytes(fusion) <= kMostHeldBytes : mlir::isa<ConcatOp>(op);
    // The host's work is better done while the device still has some.
    if (isSmall && placeOf(&op) == Place::device && !pinned.contains(&op) &&
        llvm::all_of(op.getUsers(), isAtEnd))
      sinks.insert(&op);
  }

  // An op's level is the number of fusions on the longest chain that it waits for.
  llvm::DenseMap<Operation*, size_t> levelAfter;
  std::vector<SmallVector<Operation*>> levels;
  for (Operation& op : entry.front()) {
    if (!sinks.contains(&op))
      continue;
    size_t level = 0;
    for (Value operand : op.getOperands())
      level = std::max(level, levelAfter.lookup(operand.getDefiningOp()));
    levels.resize(std::max(levels.size(), level + 1));
    levels[level].push_back(&op);
    levelAfter[&op] = level + (mlir::isa<FusionOp>(op) ? 1 : 0);
  }
  for (ArrayRef<Operation*> level : levels)
    for (Operation* op : level)
      op->moveBefore(entry.front().getTerminator());
}

} // namespace ingot::passes
