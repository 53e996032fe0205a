// Which positions and axes a view takes.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

/// Evenly spaced positions of one axis.
struct Range {
  Value of(const Value& x) const;
  /// x with `part`, which may lack the axis, in these positions.
  Value replacedIn(const Value& x, const Value& part) const;

  int axis = 0;
  int64_t start = 0;
  int64_t count = 1;
  int64_t step = 1;
};

/// Of a slice whose result has the shape `taken`.
Range sliceOf(const Call& call, const Shape& taken);
Range selectionOf(const Call& call);
/// Of each result of a split. `unbind` drops the axis.
std::vector<Range> piecesOf(const Call& call);

/// The axis of "self" that each axis of a permutation's result is.
Order permutationOf(const Call& call);

} // namespace ingot::importer
