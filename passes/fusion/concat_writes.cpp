#include "passes/fusion/concat_writes.h"

#include "ir/analysis/indexing.h"

namespace ingot::passes {
namespace {

Value accumulated(Builder& b, Value first, Value old, Value addend) {
  auto concat = addend.getDefiningOp<ConcatOp>();
  if (!concat)
    return b.select(first, addend, b(old) + addend);
  const int64_t axis = concat.getAxis();
  SmallVector<Value> sums;
  int64_t start = 0;
  for (const Value piece : concat.getPieces()) {
    const int64_t length = shapeOf(piece)[axis];
    sums.push_back(accumulated(b, first, b.slice(old, axis, start, length), piece));
    start += length;
  }
  return b.concat(sums, axis);
}

/// Whether kernels read a concat, or one of the concats in it, besides its `users`.
bool isReadWhole(Value value, size_t users) {
  auto concat = value.getDefiningOp<ConcatOp>();
  return concat && (!value.hasNUses(users) || llvm::any_of(concat.getPieces(), [](Value piece) {
           return isReadWhole(piece, 1);
         }));
}

/// If `write` accumulates a concat and nothing else reads the state, each piece replaces only the
/// elements that it reads itself.
bool accumulatesPieces(WriteOp write, Value old) {
  auto choice = write.getValue().getDefiningOp<SelectOp>();
  auto sum = choice ? choice.getIfFalse().getDefiningOp<AddOp>() : nullptr;
  if (!sum || sum.getLhs() != old || sum.getRhs() != choice.getIfTrue() || !old.hasOneUse() ||
      !sum->hasOneUse() || !choice->hasOneUse() || !sum.getRhs().getDefiningOp<ConcatOp>() ||
      isReadWhole(sum.getRhs(), 2) || rankOf(stripViews(choice.getCondition())) != 0)
    return false;
  Builder b = Builder::before(choice);
  write.getValueMutable().assign(
      accumulated(b, stripViews(choice.getCondition()), old, sum.getRhs()));
  return true;
}

} // namespace

llvm::DenseSet<Value> concatsMadeInPlace(Function entry) {
  llvm::DenseMap<mlir::Attribute, SmallVector<Value, 1>> reads;
  for (ReadOp read : entry.getOps<ReadOp>())
    reads[read.getStateAttr()].push_back(read);
  SmallVector<Value> placed(entry.front().getTerminator()->getOperands());
  for (WriteOp write : entry.getOps<WriteOp>())
    if (const auto olds = reads.lookup(write.getStateAttr());
        olds.empty() || (olds.size() == 1 && accumulatesPieces(write, olds.front())))
      placed.push_back(write.getValue());
  llvm::erase_if(placed, [](Value x) { return !x.getDefiningOp<ConcatOp>() || !x.hasOneUse(); });
  return {placed.begin(), placed.end()};
}

} // namespace ingot::passes
