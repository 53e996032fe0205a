// The ways in which one op can run on parts of its tensors.
#pragma once

#include "ir/sharding.h"

namespace ingot::passes::sharding {

using namespace ingot::ir;

/// How the tensors are split that each rank's copy of an op takes and gives; null for replicated.
/// What a rank holds past the end of a segment is arbitrary, except in a state, where it is zero.
struct Scheme {
  /// Every rank does all of the work.
  static Scheme replicated(Operation* op);

  SmallVector<SplitAttr, 3> operands;
  SmallVector<SplitAttr, 1> results;
  /// Set if the op reduces a split axis: the ranks along these mesh axes give partial sums, in
  /// each result that is not split.
  std::optional<MeshAxes> partial;
};

/// The scheme that takes an operand in `split`, or gives a result in it, if the op has one.
std::optional<Scheme> schemeTaking(mlir::OpOperand& use, SplitAttr split);
std::optional<Scheme> schemeGiving(mlir::OpResult result, SplitAttr split);

/// Attention or its gradient on a part of each of `runs` equal runs of its heads, in whole groups.
Scheme schemeByHeads(Operation* attention, MeshAxes axes, int64_t runs = 1);

/// The split that gives each rank the same elements after a reshape, or null if there is none.
///
///     [2, 8, 64] along axis 1 in [8]   =>   [16, 64] along axis 0 in [8, 8]
SplitAttr reshaped(SplitAttr split, ArrayRef<int64_t> from, ArrayRef<int64_t> to, MeshAttr mesh);

} // namespace ingot::passes::sharding
