// The ways in which one op can run on parts of its tensors.
#pragma once

#include "passes/sharding/tensor/tensor_placement.h"

namespace ingot::passes::tensor {

/// What each rank's copy of an op takes and gives.
struct Scheme {
  /// Every rank does all of the work.
  static Scheme whole(Operation* op);

  SmallVector<Placement, 3> operands;
  SmallVector<Placement, 1> results;
  /// The op combines along the axis that is cut, so a rank gives only its term of the result.
  bool partial = false;
};

/// The scheme that takes an operand as it is placed, or gives a result so, if the op has one.
std::optional<Scheme> schemeTaking(mlir::OpOperand& use, const Placement& placement, int64_t ranks);
std::optional<Scheme> schemeGiving(mlir::OpResult result, const Placement& placement,
                                   int64_t ranks);

} // namespace ingot::passes::tensor
