// How one tensor lies on the ranks of a tensor group.
#pragma once

#include "ir/ops.h"

namespace ingot::passes::tensor {

using namespace ingot::ir;

/// Either whole on every rank, or cut along one axis as an `ir::Split` describes. What a rank holds
/// past the end of a segment is arbitrary, except in a state, where it is zero.
struct Placement {
  bool isWhole() const { return segments.empty(); }
  Placement along(int64_t other) const { return {other, segments, sequence}; }

  bool operator==(const Placement& other) const {
    return axis == other.axis && segments == other.segments;
  }

  int64_t axis = 0;
  Dims segments;
  /// It comes from sequence parallelism, and so gives way to one that comes from a weight.
  bool sequence = false;
};

/// Neighbouring segments of one length, such as the sequences of a batch.
struct Run {
  /// Where it begins on the whole axis, and on a rank's.
  int64_t start, localStart;
  int64_t count, length;
  /// What a rank holds of each segment.
  int64_t part;
};

SmallVector<Run, 2> runsOf(const Placement& placement, int64_t ranks);
bool isPadded(const Placement& placement, int64_t ranks);
/// The positions that one rank holds of `segments`.
int64_t localLength(ArrayRef<int64_t> segments, int64_t ranks);
Dims localShape(ArrayRef<int64_t> shape, const Placement& placement, int64_t ranks);

/// The placement that gives each rank the same elements after a reshape, if there is one.
///
///     [2, 8, 64] along axis 1 in {8}   =>   [16, 64] along axis 0 in {8, 8}
std::optional<Placement> reshaped(const Placement& placement, ArrayRef<int64_t> from,
                                  ArrayRef<int64_t> to, int64_t ranks);

} // namespace ingot::passes::tensor
