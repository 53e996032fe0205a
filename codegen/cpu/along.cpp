#include "codegen/cpu/along.h"

namespace ingot::codegen::cpu::along {

Pointer scratchOf(KernelBuilder& k, int64_t count, mlir::Type element) {
  const int64_t words = llvm::divideCeil((count + k.lanes) * ir::bytesOf(element), sizeof(float));
  return {k.scratch(words).address, element};
}

Val elementAt(KernelBuilder& k, mlir::Value operand, const Vals& indices) {
  return Evaluator(k).at(indices)[k.kernel.input(operand)];
}

Val indexAt(KernelBuilder& k, mlir::Value operand, const Vals& indices) {
  return resize(k.firstLane(elementAt(k, operand, indices)), k.getI64Type());
}

Val vectorAt(KernelBuilder& k, mlir::Value operand, const Vals& row, Val column, Mask mask) {
  return Evaluator(k).at(row).along(lastAxis(k), column, mask)[k.kernel.input(operand)];
}

bool movesRows(const KernelBuilder& k, mlir::Value indices, int64_t axis) {
  return axis != lastAxis(k) && llvm::all_of(k.kernel.leavesBehind(k.kernel.input(indices)),
                                             [&](mlir::BlockArgument leaf) {
                                               return k.kernel.leafOf(leaf).at.strides.back() == 0;
                                             });
}

// Through memory, since a load is cheaper than taking a lane out of a register.
void forEachLane(KernelBuilder& k, Val indices, int64_t count,
                 llvm::function_ref<void(int64_t, Val)> body) {
  const Pointer held = scratchOf(k, 0, k.getI32Type());
  k.store(held, indices);
  k.withLanes(1, [&] {
    for (const int64_t lane : llvm::seq(count))
      body(lane, resize(k.firstLane(k.load(held + lane, 0)), k.getI64Type()));
  });
}

void storePiece(KernelBuilder& k, const Vals& row, Val begin, Val end, Pointer piece) {
  storeRow(k, Evaluator(k).at(row), begin, end,
           [&](Val column, Mask) { return k.load(piece + (column - begin)); });
}

void Outer::forEach(KernelBuilder& k, Val block, llvm::function_ref<void(const Vals&)> body) const {
  const Val begin = blocks.begin(block);
  k.forRange(begin, blocks.end(begin), 1, [&](Val point) { body(k.unflatten(point, sizes)); });
}

} // namespace ingot::codegen::cpu::along
