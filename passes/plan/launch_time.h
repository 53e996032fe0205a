// The cost model for what is launched: the seconds of fusions, collectives and transfers.
#pragma once

#include "ir/target.h"

#include <ingot/cluster.h>

namespace ingot::passes {

/// The module's nodes with the usual links. As with `Rates`, the devices are typical ones, so that
/// equal options give equal plans everywhere.
Cluster clusterOf(mlir::ModuleOp module);

class LaunchTimes {
public:
  explicit LaunchTimes(mlir::ModuleOp module)
      : rates_(ir::Target::of(module).rates), cluster_(clusterOf(module)) {}

  /// Of a fusion or a transfer; 0 for an op that is not launched.
  double secondsOf(mlir::Operation* op) const;
  /// Of collectives of one kind that start together.
  double secondsOfBucket(llvm::ArrayRef<mlir::Operation*> bucket) const;

private:
  ir::Rates rates_;
  Cluster cluster_;
};

/// The whole tensor of a collective: the larger of its operand and its result.
inline int64_t exchangedBytes(mlir::Operation* op) {
  return std::max(ir::bytesOf(op->getOperand(0)), ir::bytesOf(op->getResult(0)));
}

} // namespace ingot::passes
