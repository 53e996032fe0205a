#include "ir/transforms/segments.h"

#include "ir/builder.h"
#include "ir/transforms/ordering.h"

#include <mlir/IR/IRMapping.h>

namespace ingot::ir {
namespace {

bool isBackward(const Loop& loop) { return loop.scan->hasAttr(kBackward); }

/// Some consecutive positions of a family of loops.
struct Segment {
  Segment(int64_t first, int64_t end) : first(first), steps(end - first) {}

  /// Copies a loop for these positions, and advances `carried` over them.
  void copy(Builder& b, const Loop& loop, SmallVector<Value>& carried) {
    EndScanOp end = loop.end;
    starts[&loop] = carried;
    if (steps > 1)
      copyScan(b, loop);
    for (Operation* op : loop.body) {
      if (auto row = mlir::dyn_cast<UnstackOp>(op))
        copyRow(b, row);
      else if (mlir::isa<CarryOp>(op))
        copyCarry(
            b, op,
            carried[llvm::find(end.getCarries(), op->getResult(0)) - end.getCarries().begin()]);
      else
        clone(b, op);
    }
    if (steps > 1)
      clone(b, end);
    for (auto [value, carry, next] : llvm::zip(carried, end.getCarries(), end.getNexts()))
      value = steps == 1 ? values.lookupOrDefault(next)
                         : b.apply<LastOp>(carry.getType(), values.lookup(end.getResult()),
                                           values.lookup(carry));
  }

  Value rowsOf(Builder& b, StackOp stack) const {
    Dims shape(shapeOf(stack));
    shape.front() = steps;
    const Value value = values.lookupOrDefault(stack.getValue());
    return steps == 1
               ? b.reshape(value, shape)
               : b.apply<StackOp>(typeOf(stack).clone(shape), values.lookup(stack.getEnd()), value);
  }

  Operation* clone(Builder& b, Operation* op) {
    Operation* copy = b.clone(*op, values);
    if (isRerun)
      kBackward.set(copy);
    return copy;
  }

  /// Nothing else may need the end of an earlier loop's copy, so the scan names them all.
  void copyScan(Builder& b, const Loop& loop) {
    auto scan = mlir::cast<ScanOp>(clone(b, loop.scan));
    scan.setSteps(steps);
    scan.getAfterMutable().assign(llvm::map_to_vector(loop.earlier, [&](const Loop* earlier) {
      return values.lookup(earlier->end->getResult(0));
    }));
  }

  void copyRow(Builder& b, UnstackOp row) {
    const int64_t position = static_cast<int64_t>(row.getFirst()) + first;
    if (steps > 1)
      mlir::cast<UnstackOp>(clone(b, row)).setFirst(position);
    else
      values.map(row.getResult(),
                 Value(b.reshape(b.slice(row.getRows(), 0, position, 1), shapeOf(row))));
  }

  void copyCarry(Builder& b, Operation* carry, Value initial) {
    if (steps > 1)
      mlir::cast<CarryOp>(clone(b, carry)).getInitialMutable().assign(initial);
    else
      values.map(carry->getResult(0), initial);
  }

  int64_t first;
  int64_t steps;
  mlir::IRMapping values;
  /// The carries with which each loop has entered the segment.
  llvm::DenseMap<const Loop*, SmallVector<Value>> starts;
  bool isRerun = false;
};

void rerunForward(Builder& b, Segment& segment, ArrayRef<const Loop*> earlier) {
  segment.isRerun = true;
  for (const Loop* loop : earlier) {
    if (isBackward(*loop))
      continue;
    SmallVector<Value> carried = segment.starts.at(loop);
    segment.copy(b, *loop, carried);
  }
  segment.isRerun = false;
}

} // namespace

llvm::DenseMap<Value, Value> cutIntoSegments(ArrayRef<const Loop*> family, int64_t count,
                                             bool reruns) {
  const int64_t steps = family.front()->steps();
  std::vector<Segment> segments;
  for (const int64_t i : llvm::seq(count))
    segments.emplace_back(i * steps / count, (i + 1) * steps / count);

  llvm::DenseMap<Value, Value> replaced;
  for (auto [number, loop] : llvm::enumerate(family)) {
    EndScanOp end = loop->end;
    Builder b = Builder::before(end);
    SmallVector<Value> carried = llvm::map_to_vector(end.getCarries(), [](Value carry) -> Value {
      return carry.getDefiningOp<CarryOp>().getInitial();
    });
    std::vector<SmallVector<Value>> pieces(loop->stacks.size(), SmallVector<Value>(count));
    for (const int64_t turn : llvm::seq(count)) {
      const int64_t i = loop->isReverse() ? count - 1 - turn : turn;
      if (reruns && isBackward(*loop))
        rerunForward(b, segments[i], family.take_front(number));
      segments[i].copy(b, *loop, carried);
      for (auto [stack, own] : llvm::zip(loop->stacks, pieces))
        own[i] = segments[i].rowsOf(b, stack);
    }

    const auto replace = [&](Value old, Value value) {
      old.replaceAllUsesWith(replaced[old] = value);
    };
    for (auto [stack, own] : llvm::zip(loop->stacks, pieces))
      replace(stack->getResult(0), b.concat(own, 0));
    for (auto [carry, value] : llvm::zip(end.getCarries(), carried))
      for (Operation* user : carry.getUsers())
        if (mlir::isa<LastOp>(user))
          replace(user->getResult(0), value);
  }
  return replaced;
}

void unrollScans(mlir::Block& block) {
  if (block.getOps<ScanOp>().empty())
    return;
  eraseDeadOps(block);
  const Scans scans(block);
  scans.arrange(block);
  for (const SmallVector<const Loop*>& family : scans.families())
    cutIntoSegments(family, family.front()->steps());
  eraseDeadOps(block);
}

} // namespace ingot::ir
