#include "ir/analysis/scan_storage.h"

#include "ir/analysis/indexing.h"
#include "ir/target.h"

namespace ingot::ir {

ScanStorage::ScanStorage(Function entry)
    : scans_(entry.front()),
      alignment_(Target::of(entry->getParentOfType<mlir::ModuleOp>()).alignment) {
  for (const Loop& loop : scans_.loops()) {
    for (StackOp stack : loop.stacks)
      slots_[stack.getValue()] = {stack, 0, ir::bytesOf(stack.getValue())};
    for (Operation* op : loop.body) {
      if (auto row = mlir::dyn_cast<UnstackOp>(op)) {
        const int64_t bytes = ir::bytesOf(row.getResult());
        slots_[row] = {row.getRows(), static_cast<int64_t>(row.getFirst()) * bytes, bytes};
      } else if (auto carry = mlir::dyn_cast<CarryOp>(op)) {
        addCarry(carry, loop);
      } else {
        for (const Value result : op->getResults()) {
          if (!hasSlot(result) && isReadLater(result, loop)) {
            slots_[result] = {result, 0, strideOf(result)};
            sizes_[result] = loop.steps() * strideOf(result);
          }
        }
      }
    }
  }
}

bool ScanStorage::isReadLater(Value value, const Loop& loop) const {
  return llvm::any_of(value.getUsers(), [&](Operation* user) {
    return scans_.varies(user) && scans_.loopOf(user) != &loop;
  });
}

void ScanStorage::addCarry(CarryOp carry, const Loop& loop) {
  const int64_t stride = strideOf(carry);
  const int64_t steps = loop.steps();
  int64_t first = 0;
  int64_t last = 0;
  if (!isReadLater(carry, loop)) {
    slots_[carry] = {carry, 0, stride, true};
    slots_[carry.next()] = {carry, stride, -stride, true};
    sizes_[carry] = 2 * stride;
    last = steps % 2 * stride;
  } else {
    const int64_t onward = loop.isReverse() ? -stride : stride;
    slots_[carry] = {carry, loop.isReverse() ? stride : 0, stride};
    slots_[carry.next()] = {carry, onward, stride};
    sizes_[carry] = (steps + 1) * stride;
    first = loop.isReverse() ? (steps - 1) * stride : 0;
    last = first + (steps * onward);
  }
  slots_[carry.getInitial()] = {carry, first};
  for (Operation* user : carry->getUsers())
    if (mlir::isa<LastOp>(user))
      slots_[user->getResult(0)] = {carry, last};
}

Value ScanStorage::ownerOf(Value value) const {
  for (value = storageOf(value).buffer; slotOf(value).within != value;)
    value = storageOf(slotOf(value).within).buffer;
  return value;
}

} // namespace ingot::ir
