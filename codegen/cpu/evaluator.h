#pragma once

#include "codegen/cpu/kernel_builder.h"

namespace ingot::codegen::cpu {

/// Emits values of a kernel's scalar body as vectors, at one place in a loop nest, each at most
/// once. A loop's body takes a copy with one more index bound, and so reuses what came before.
class Evaluator {
public:
  explicit Evaluator(KernelBuilder& builder) : k_(&builder) {}

  Evaluator at(int64_t axis, Val index) const;
  /// Binds the first axes.
  Evaluator at(llvm::ArrayRef<Val> indices) const;
  /// Binds an axis to `start`, `start + 1`, ... in the lanes. Without one, all lanes are equal.
  Evaluator along(int64_t axis, Val start, Mask mask) const;

  Val operator[](mlir::Value value);
  /// The value as f32; a boolean gives 0 or 1.
  Val real(mlir::Value value);
  /// Supplies the value of a leaf of the kind `given`.
  void give(mlir::Value leaf, Val value) { known_[leaf] = value; }
  /// Emits, ahead of a loop, all parts of `value` that the indices bound so far decide.
  void hoist(mlir::Value value);
  /// Hoists the values of all the kernel's stores.
  void hoistStores();

  /// Computes all the values, and only then stores them: a result may lie over an operand.
  void store(llvm::ArrayRef<Store> stores);
  /// Rounds an f32 to the store's type and stores it.
  void storeReal(const Store& store, Val value);
  /// Where the first lane's element is. Axes that are not bound count as 0.
  Pointer addressOf(unsigned argument, mlir::Type element, const ir::Layout& at) const;
  /// Prefetches the lines that lie so many bytes after each load that `value` needs here.
  void prefetch(mlir::Value value, Num bytes = 0) const;

private:
  Val emitLeaf(mlir::BlockArgument value);
  Val offsetOf(const ir::Layout& at) const;
  int64_t laneStride(const ir::Layout& at) const;
  void write(const Store& store, Val value);

  KernelBuilder* k_;
  /// The index along each axis; null where it is not bound.
  Vals indices_;
  std::optional<int64_t> laneAxis_;
  Mask mask_;
  llvm::DenseMap<mlir::Value, Val> known_;
};

} // namespace ingot::codegen::cpu
