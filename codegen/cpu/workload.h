// How much a kernel computes for each element, which decides what is worth keeping or interleaving.
#pragma once

#include "codegen/cpu/target.h"
#include "codegen/kernel/kernel.h"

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
  /// From now on `value` counts as loaded.
  void keep(mlir::Value value) { kept_.insert(value); }
  bool isKept(mlir::Value value) const { return kept_.contains(value); }

private:
  llvm::DenseSet<mlir::Value> varying_, kept_;
};

Values valuesOf(llvm::ArrayRef<Store> stores);
Values inputsOf(llvm::ArrayRef<Reduction> reductions);

/// The vector width for a loop whose body is so much work.
int64_t interleavedLanes(int64_t work, const Target& target);

} // namespace ingot::codegen::cpu
