// How much a kernel computes for each element, which decides what is worth keeping or interleaving.
#pragma once

#include "codegen/kernel/kernel.h"
#include "codegen/target/cpu.h"

#include <llvm/ADT/DenseSet.h>

namespace ingot::codegen::cpu {

using Values = llvm::SmallVector<mlir::Value>;

/// The work of an exponential, in simple vector instructions. Anything more is a long chain.
inline constexpr int64_t kLongChain = 16;

class Workload {
public:
  explicit Workload(const Kernel& kernel);

  /// Whether a value of the body differs along the last axis; any other is computed once a row.
  bool varies(mlir::Value value) const { return varying_.contains(value); }
  /// The instructions, roughly, that one vector of all `values` takes.
  int64_t of(llvm::ArrayRef<mlir::Value> values) const;
  /// The vector width for a loop that computes `values`: several registers if they lie behind a
  /// chain of instructions that is too long for a CPU to overlap with the next iteration's.
  int64_t lanesFor(llvm::ArrayRef<mlir::Value> values, const Target& target) const;
  /// From now on `value` costs only a load.
  void keep(mlir::Value value) { kept_.insert(value); }
  bool isKept(mlir::Value value) const { return kept_.contains(value); }

private:
  /// The longest chain of such instructions on the way to `value`.
  int64_t chainOf(mlir::Value value, llvm::DenseMap<mlir::Value, int64_t>& known) const;

  llvm::DenseSet<mlir::Value> varying_, kept_;
};

Values valuesOf(llvm::ArrayRef<Store> stores);
Values inputsOf(llvm::ArrayRef<Reduction> reductions);

} // namespace ingot::codegen::cpu
