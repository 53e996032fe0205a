// The IR that goes between a whole tensor and one rank's part of it.
#pragma once

#include "ir/sharding.h"
#include "passes/sharding/tensor/tensor_placement.h"

namespace ingot::passes::tensor {

/// The parts of the tensors that have one placement, which is not the whole.
class Parts {
public:
  /// `position` is the rank's in `group`.
  Parts(Builder& b, RankGroup group, Value position, const Placement& placement);

  /// This rank's part of a tensor that it has whole.
  Value take(Value whole) const;
  /// The whole, from every rank's part.
  Value gather(Value part) const;
  /// This rank's part of the sum of all ranks' terms.
  Value scatterSum(Value term) const;

  /// A part with `fill` past the ends of the segments.
  Value withPadding(Value part, double fill) const;
  /// For each element of this rank's part, its row-major position in a whole of `shape`.
  Value positionsIn(ArrayRef<int64_t> shape) const;
  /// Indices along the whole axis as indices along this rank's part; -1 for another rank's.
  Value localIndices(Value indices) const;

private:
  /// [local length]: what `each` gives for the runs, from [count, part] places in their segments.
  Value alongAxis(llvm::function_ref<Value(const Run&, Term places)> each) const;
  /// [local length]: where each of this rank's positions is on the whole axis.
  Value wholeIndices() const;
  /// A line along the axis, repeated to `shape`.
  Term spread(Value line, ArrayRef<int64_t> shape) const;

  Builder& b_;
  RankGroup group_;
  Value position_;
  int64_t axis_;
  SmallVector<Run, 2> runs_;
};

} // namespace ingot::passes::tensor
