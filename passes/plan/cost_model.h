// The cost model: rough times from the ops' costs and the target's rates, for comparing plans.
#pragma once

#include "ir/target.h"

namespace ingot::passes {

/// What one kernel or collective does.
struct Work {
  /// Adds an op's arithmetic or its traffic among ranks, but not what it loads and stores.
  void add(mlir::Operation* op);
  double seconds(const ir::Rates& rates) const;

  double flops = 0;
  double halfFlops = 0;
  double operations = 0;
  double memoryBytes = 0;
  double networkBytes = 0;
};

} // namespace ingot::passes
