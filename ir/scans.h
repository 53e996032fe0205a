// Which ops each loop runs; ods/scan.td has the ops that make a loop. An op that varies belongs to
// the first loop that needs it, and every other op runs once.
#pragma once

#include "ir/ops.h"

#include <llvm/ADT/SetVector.h>

#include <deque>

namespace ingot::ir {

inline constexpr int64_t kMostSteps = 1 << 20;

/// Whether the op is one of ods/scan.td. None of them computes: their results are places in memory.
inline bool isScanOp(Operation* op) {
  return mlir::isa_and_nonnull<ScanOp, UnstackOp, CarryOp, EndScanOp, StackOp, LastOp>(op);
}

/// Null while the frontend is still building the loop.
EndScanOp endOf(Value scan);

struct Loop {
  int64_t steps() const { return static_cast<int64_t>(ScanOp(scan).getSteps()); }
  bool isReverse() const { return ScanOp(scan).getReverse(); }

  ScanOp scan;
  EndScanOp end;
  /// What runs in each step, in order.
  SmallVector<Operation*> body;
  SmallVector<StackOp> stacks;
  /// The earlier loops whose values it reads.
  llvm::SmallSetVector<const Loop*, 2> earlier;
};

class Scans {
public:
  /// `ops` must follow their operands. A loop whose end is not among them counts as none.
  explicit Scans(SmallVector<Operation*> ops);
  explicit Scans(mlir::Block& block);
  Scans(const Scans&) = delete;
  Scans& operator=(const Scans&) = delete;

  /// In the order in which they can run.
  const std::deque<Loop>& loops() const { return loops_; }
  /// The loops that are joined by reading each other's values, each family in order.
  std::vector<SmallVector<const Loop*>> families() const;

  bool varies(Operation* op) const { return varying_.contains(op); }
  bool varies(Value value) const { return varies(value.getDefiningOp()); }
  /// Null outside all loops, and for an end_scan.
  const Loop* loopOf(Operation* op) const { return owners_.lookup(op); }
  const Loop* loopOf(Value value) const { return loopOf(value.getDefiningOp()); }
  const Loop& loopEndedBy(Value end) const { return *ends_.at(end.getDefiningOp()); }

  /// The ops, changed in order only so that each loop is its scan, its body and its end in a row.
  /// Ops that vary and that no loop needs are left out.
  ArrayRef<Operation*> order() const { return order_; }
  /// Moves a block's ops into that order. It must have no dead ones.
  void arrange(mlir::Block& block) const;

  /// Refuses a varying value that leaves its loop by another way than a stack or a last.
  mlir::LogicalResult verify(mlir::Block& block) const;

private:
  void findVarying(ArrayRef<Operation*> ops);
  /// The varying ops behind a loop's end and its stacks, those of earlier loops too.
  llvm::SetVector<Operation*> coneOf(EndScanOp end) const;
  SmallVector<StackOp> stacksOf(EndScanOp end) const;
  SmallVector<Operation*> predecessorsOf(Operation* op) const;
  void addLoop(EndScanOp end);

  llvm::DenseMap<Operation*, size_t> positions_;
  llvm::DenseSet<Operation*> varying_;
  llvm::DenseMap<Operation*, const Loop*> owners_, ends_;
  std::deque<Loop> loops_;
  SmallVector<Operation*> order_;
};

} // namespace ingot::ir
