#pragma once

#include "codegen/cpu/evaluator.h"

namespace ingot::codegen::cpu {

/// A block of a kernel's tensors: so many positions of two axes, from where `corner` stands.
struct Footprint {
  Evaluator corner;
  std::array<int64_t, 2> axes;
  std::array<int64_t, 2> sizes;
};

/// The cache lines that a task will need, as a stack of addresses in scratch memory. Register tiles
/// ask for them one at a time while they compute. Asking for a block at once would stall the core
/// as long as loading it does.
class PrefetchStack {
public:
  explicit PrefetchStack(KernelBuilder& k);

  /// Must come before any other use.
  void clear();
  /// Pushes what `value` loads. The addresses need not be valid. A block that does not fit, or is
  /// contiguous along neither axis, is ignored.
  void pushLoads(const Footprint& block, mlir::Value value);
  void pushStore(const Footprint& block, const Store& store);
  /// Pushes what all the kernel's stores load and write.
  void pushStores(const Footprint& block);

  /// The most lines that the code emitted since `clear` can have pushed.
  int64_t mostLines() const { return mostLines_; }

  /// The stack's address, from which a subroutine makes a `Popper`.
  Val handle() const { return bottom_.address; }

  /// Takes lines off a stack, whose height a loop carries in a register.
  class Popper {
  public:
    Popper(KernelBuilder& k, Val handle);
    Val open() const;
    /// Prefetches one line, if any is left, and gives the new state.
    Val pop(Val state) const;
    void close(Val state) const;

  private:
    KernelBuilder& k_;
    Pointer bottom_;
  };

private:
  void pushLeaves(const Footprint& block, llvm::ArrayRef<mlir::BlockArgument> leaves);
  void push(const Footprint& block, unsigned argument, mlir::Type element, const ir::Layout& at);

  KernelBuilder& k_;
  /// The stack grows down from this word, which holds an address that is in the cache anyway. The
  /// next word holds the offset of the top: 0, or less.
  Pointer bottom_;
  int64_t mostLines_ = 0;
};

} // namespace ingot::codegen::cpu
