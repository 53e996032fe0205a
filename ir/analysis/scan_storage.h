// Where the values of loops lie, once their ops are fused. A step reads its row of a tensor and
// writes its row of a stack in place. A carry alternates between two slots. A value that a later
// loop reads has a slot for each position, and a carry then has one more.
#pragma once

#include "ir/module.h"
#include "ir/scans.h"

namespace ingot::ir {

/// The place of a value that is no piece of a concat.
struct Slot {
  /// The value that it lies in, which may be the value itself, and the bytes from there to the slot
  /// of position 0, or to that of the first step if it alternates.
  Value within;
  int64_t offset = 0;
  /// From one slot to the next; 0 if it has only one.
  int64_t stride = 0;
  bool alternates = false;
};

class ScanStorage {
public:
  explicit ScanStorage(Function entry);

  const Scans& scans() const { return scans_; }

  bool hasSlot(Value value) const { return slots_.contains(value); }
  Slot slotOf(Value value) const { return slots_.lookup_or(value, Slot{value}); }
  /// The value with a buffer of its own that `value` lies in, through concats and slots.
  Value ownerOf(Value value) const;
  /// The size of an owner's buffer.
  int64_t bytesOf(Value owner) const { return sizes_.lookup_or(owner, ir::bytesOf(owner)); }

private:
  bool isReadLater(Value value, const Loop& loop) const;
  void addCarry(CarryOp carry, const Loop& loop);
  int64_t strideOf(Value value) const { return llvm::alignTo(ir::bytesOf(value), alignment_); }

  Scans scans_;
  int64_t alignment_;
  llvm::DenseMap<Value, Slot> slots_;
  llvm::DenseMap<Value, int64_t> sizes_;
};

} // namespace ingot::ir
