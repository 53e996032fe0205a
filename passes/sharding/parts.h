// Resharding: the IR that goes between a whole tensor and the ranks' parts of it.
#pragma once

#include "passes/sharding/schemes.h"

namespace ingot::passes::sharding {

/// The parts into which one split cuts a whole tensor of one shape.
class Parts {
public:
  /// `position` is the rank's along the split's mesh axes. The first five methods do not need it.
  Parts(Builder& b, SplitAttr split, ArrayRef<int64_t> shape, Value position = {});

  /// The whole -> [ranks, ...]: all parts, padded with zeros.
  Value byRank(Value whole) const;
  /// All parts, in any shape -> the whole.
  Value join(Value parts) const;
  /// This rank's part -> the whole, by an all-gather.
  Value gather(Value part) const { return join(allGather(b_, part, split_.getMeshAxes())); }
  /// This rank's partial sum of the whole -> its part of the sum, by a reduce-scatter.
  Value scatterSum(Value partial) const;
  /// This rank's part -> its part in a split of another axis over the same ranks, by an all-to-all.
  Value swap(Value part, SplitAttr other) const;

  /// This rank's part of a tensor that it has whole.
  Value take(Value whole) const;
  /// This rank's part out of all parts, if each is consecutive in the whole.
  Value pick(Value parts) const;
  /// A part with `fill` past the ends of the segments.
  Value withPadding(Value part, double fill) const;
  /// For each element of this rank's part, its row-major position in the whole.
  Value positions() const;
  /// The numbers of this rank's items, if the ranks have consecutive ones that fill `shape`.
  Value consecutive(ArrayRef<int64_t> shape) const;
  /// Indices along the whole axis as indices along this rank's part; -1 for another rank's.
  Value localIndices(Value indices) const;

private:
  /// `count` neighbouring segments of one `length`, such as the sequences of a batch. A rank holds
  /// `part` of each. They begin at `start` on the whole axis, and at `localStart` on a rank's.
  struct Run {
    int64_t start, localStart, count, length, part;
  };

  /// [local length]: what `each` gives for the runs, from [count, part] places in their segments.
  Value alongAxis(llvm::function_ref<Value(const Run&, Term places)> each) const;
  /// [local length]: where each of this rank's positions is on the whole axis.
  Value wholeIndices() const;
  /// A line along the axis, repeated to the shape of a part.
  Term spread(Value line) const;

  Builder& b_;
  SplitAttr split_;
  Value position_;
  Dims whole_, local_;
  /// `outer_` and `inner_` count the elements outside and inside the split axis.
  int64_t ranks_, axis_, outer_, inner_;
  /// Each part is one run of the whole's elements, which takes no transposes to cut or join.
  bool isConsecutive_;
  SmallVector<Run, 2> runs_;
};

} // namespace ingot::passes::sharding
