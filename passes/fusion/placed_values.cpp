#include "passes/fusion/placed_values.h"

#include "ir/analysis/library_attention.h"
#include "ir/stages.h"
#include "ir/transforms/ordering.h"
#include "passes/fusion/concat_writes.h"
#include "passes/fusion/roots.h"
#include "passes/plan/overlap.h"

namespace ingot::passes {
namespace {

/// These ops see a row of elements, so they need no copy of a buffer in another shape.
void skipReshapes(Function entry) {
  for (Operation& op : entry.front()) {
    if (!isAsynchronous(&op) && !mlir::isa<UnstackOp, StackOp, SendOp>(op))
      continue;
    for (mlir::OpOperand& use : op.getOpOperands())
      while (auto reshape = use.get().getDefiningOp<ReshapeOp>())
        use.set(reshape.getX());
  }
}

/// Whether a piece of a concat would lie in rows that are longer than its own, and may be
/// misaligned.
bool sharesRows(Value piece) {
  auto concat = piece.hasOneUse() ? mlir::dyn_cast<ConcatOp>(*piece.user_begin()) : nullptr;
  return concat && (shapeOf(concat).back() != shapeOf(piece).back() || sharesRows(concat));
}

/// Whether it joins the stacks of a loop's segments, whose rows then keep their layout.
bool joinsSegments(ConcatOp concat) {
  return concat.getAxis() == 0 && llvm::none_of(concat->getUsers(), llvm::IsaPred<ConcatOp>) &&
         llvm::all_of(concat.getPieces(), [](Value x) { return x.getDefiningOp<StackOp>(); });
}

/// The operands whose addresses the op dictates.
llvm::MutableArrayRef<mlir::OpOperand> placedBy(Operation* op) {
  if (auto end = mlir::dyn_cast<EndScanOp>(op))
    return op->getOpOperands().take_back(end.getNexts().size());
  if (mlir::isa<UnstackOp, StackOp, CarryOp>(op))
    return op->getOpOperands().take_back();
  const bool placesAll =
      mlir::isa<WriteOp, ConcatOp, SendOp, mlir::func::ReturnOp>(op) || isAsynchronous(op);
  return op->getOpOperands().take_front(placesAll ? SIZE_MAX : 0);
}

class Placer {
public:
  Placer(Function entry, const Target& target) : scans_(entry.front()), target_(target) {}

  void place(mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    const Value value = use.get();
    if (needsNoCopy(user, value))
      return;
    if (const Value shared = mlir::isa<UnstackOp>(user) ? rows_.lookup(value) : Value()) {
      use.set(shared);
      return;
    }
    Operation* source = value.getDefiningOp();
    // A carry's buffer may be large, so it starts no earlier than it must.
    const bool followsSource = source && !mlir::isa<ConstantOp, ReadOp>(source) &&
                               !mlir::isa<CarryOp>(user) && isInLoopOf(user, source);
    Builder b = followsSource ? Builder::after(source) : Builder::before(user);
    use.set(b.apply<CopyOp>(value));
    if (mlir::isa<UnstackOp>(user))
      rows_[value] = use.get();
  }

private:
  /// These take no epilogue, but they can write into a concat themselves.
  bool standsAlone(Operation* op) const {
    return mlir::isa_and_nonnull<ConcatOp, AttentionOp, AttentionGradOp>(op) ||
           (mlir::isa_and_nonnull<MatmulOp>(op) && !target_.fusesIntoMatmul);
  }

  /// Whether `source` runs in the same loop as the copy for `user` would, or both in none.
  bool isInLoopOf(Operation* user, Operation* source) const {
    const Loop* loop = mlir::isa<UnstackOp>(user) ? nullptr : scans_.loopOf(user);
    if (mlir::isa<EndScanOp, StackOp>(user))
      loop =
          &scans_.loopEndedBy(mlir::isa<StackOp>(user) ? user->getOperand(0) : user->getResult(0));
    return scans_.loopOf(source) == loop;
  }

  bool needsNoCopy(Operation* user, Value value) const {
    Operation* source = value.getDefiningOp();
    const auto isPlacedOnce = [&] {
      return llvm::count_if(value.getUsers(),
                            [](Operation* op) { return !placedBy(op).empty(); }) == 1;
    };
    if (goesToLibrary(source) && sharesRows(value))
      return false;
    // A send comes last in its turn, by when a state may have been written.
    if (isAsynchronous(user) || (mlir::isa<SendOp>(user) && !mlir::isa_and_nonnull<ReadOp>(source)))
      return Roots::isBuffer(value) || standsAlone(source);
    if (mlir::isa<UnstackOp>(user))
      return Roots::isBuffer(value) || anchorKind(source);
    if (mlir::isa<StackOp>(user))
      return standsAlone(source) && isInLoopOf(user, source) && isPlacedOnce();
    // Kernels can read a gathered weight or an updated tensor in its state.
    if (mlir::isa<WriteOp>(user) &&
        mlir::isa_and_nonnull<AllGatherOp, UpdateSliceOp, PutRowsOp, UpdateRowsOp>(source))
      return isPlacedOnce();
    if (!value.hasOneUse() || isScanOp(user))
      return false;
    if (auto concat = mlir::dyn_cast<ConcatOp>(user))
      return (standsAlone(source) && isInLoopOf(user, source)) || joinsSegments(concat);
    return isAsynchronous(source);
  }

  Scans scans_;
  const Target& target_;
  /// The copies that loops take their rows from.
  llvm::DenseMap<Value, Value> rows_;
};

} // namespace

void copyPlacedValues(Function entry, const Target& target, bool fuse) {
  skipReshapes(entry);
  // A library's product could not add its piece to a gradient.
  const auto inPlace =
      fuse && target.fusesIntoMatmul ? concatsMadeInPlace(entry) : llvm::DenseSet<Value>();
  eraseDeadOps(entry.front());
  Placer placer(entry, target);
  for (Operation& op : entry.front())
    for (mlir::OpOperand& use : placedBy(&op))
      if (!inPlace.contains(use.get()))
        placer.place(use);
}

} // namespace ingot::passes
