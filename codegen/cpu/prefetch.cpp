#include "codegen/cpu/prefetch.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace ingot::codegen::cpu {
namespace {

/// The capacity in cache lines. More would crowd what the tiles work on out of L2.
constexpr int64_t kCapacity = 3072;

Val read(KernelBuilder& k, Pointer at) { return k.firstLane(k.load(at, 0)); }

void write(KernelBuilder& k, Pointer at, Num value) { k.store(at, k.splat(k.index(value)), 0); }

Val integerOf(KernelBuilder& k, Pointer at) {
  return k.emit<mlir::LLVM::PtrToIntOp>(k.getI64Type(), mlir::Value(at.address));
}

} // namespace

PrefetchStack::PrefetchStack(KernelBuilder& k)
    : k_(k), bottom_(Pointer{k.scratch(2 * (kCapacity + 2)).address, k.getI64Type()} + kCapacity) {}

void PrefetchStack::clear() {
  mostLines_ = 0;
  write(k_, bottom_, integerOf(k_, bottom_));
  write(k_, bottom_ + 1, 0);
}

void PrefetchStack::push(const Footprint& block, unsigned argument, mlir::Type element,
                         const ir::Layout& at) {
  const size_t along = at.strides[block.axes[1]] == 1 ? 1 : 0;
  const int64_t bytes = ir::bytesOf(element);
  const int64_t rowBytes = at.strides[block.axes[1 - along]] * bytes;
  if (at.strides[block.axes[along]] != 1 || rowBytes == 0)
    return;
  const int64_t run = block.sizes[along] * bytes;
  // A run that may start in the middle of a line may end in one more.
  const int64_t unit = std::min(run, kCacheLine);
  const bool isAligned = kCacheLine % unit == 0 && run % unit == 0 && rowBytes % unit == 0;
  const int64_t lines = llvm::divideCeilSigned(run, kCacheLine) + (isAligned ? 0 : 1);
  const int64_t rows = std::min(block.sizes[1 - along], kCapacity / lines);
  mostLines_ += rows * lines;

  const Val first = integerOf(k_, block.corner.addressOf(argument, element, at));
  const Val top = read(k_, bottom_ + 1) - rows * lines;
  k_.when(top >= -kCapacity, [&] {
    write(k_, bottom_ + 1, top);
    k_.withLanes(lines, [&] {
      k_.forRange(0, rows, 1, [&](Val row) {
        const Val addresses = k_.ramp(first + row * rowBytes, kCacheLine, k_.getI64Type());
        k_.store(bottom_ + (top + row * lines), addresses);
      });
    });
  });
}

void PrefetchStack::pushLeaves(const Footprint& block, llvm::ArrayRef<mlir::BlockArgument> leaves) {
  for (mlir::BlockArgument value : leaves)
    if (const Leaf& leaf = k_.kernel.leafOf(value); leaf.kind == Leaf::Kind::load)
      push(block, leaf.argument, value.getType(), leaf.at);
}

void PrefetchStack::pushLoads(const Footprint& block, mlir::Value value) {
  pushLeaves(block, k_.kernel.leavesBehind(value));
}

void PrefetchStack::pushStore(const Footprint& block, const Store& store) {
  push(block, store.argument, store.element, store.at);
}

void PrefetchStack::pushStores(const Footprint& block) {
  llvm::SmallSetVector<mlir::BlockArgument, 4> leaves;
  for (const Store& store : k_.kernel.stores) {
    pushStore(block, store);
    leaves.insert_range(k_.kernel.leavesBehind(store.value));
  }
  pushLeaves(block, leaves.getArrayRef());
}

PrefetchStack::Popper::Popper(KernelBuilder& k, Val handle)
    : k_(k), bottom_{handle, k.getI64Type()} {}

Val PrefetchStack::Popper::open() const { return read(k_, bottom_ + 1); }

Val PrefetchStack::Popper::pop(Val state) const {
  const mlir::Value line = read(k_, bottom_ + state);
  k_.prefetch({k_.emit<mlir::LLVM::IntToPtrOp>(bottom_.address.type(), line), k_.getI8Type()});
  // The sign bit is 1 until the stack is empty.
  return state + (state >> 63);
}

void PrefetchStack::Popper::close(Val state) const { write(k_, bottom_ + 1, state); }

} // namespace ingot::codegen::cpu
