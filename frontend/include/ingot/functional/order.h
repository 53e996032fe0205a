// Sorting f32 or i32 along an axis. Equal elements keep their order, and a NaN is above infinity.
#pragma once

#include <ingot/functions.h>

namespace ingot {

/// Elements, whose gradient goes to where they came from, and those i32 positions.
using Selection = TopK;

struct SortOptions {
  int axis = -1;
  bool descending = false;
};

Selection sort(const Tensor& x, const SortOptions& options = {}, Here here = Here::current());
Tensor argsort(const Tensor& x, const SortOptions& options = {}, Here here = Here::current());

struct TopKOptions {
  int axis = -1;
  bool largest = true;
};

/// The first k of the sorted axis, without sorting the rest.
Selection topK(const Tensor& x, int64_t k, const TopKOptions& options = {},
               Here here = Here::current());

// These drop the axis, and give a NaN if there is one.

/// Unlike with `max`, the first of equal elements takes the whole gradient.
Selection maxAlong(const Tensor& x, int axis, Here here = Here::current());
Selection minAlong(const Tensor& x, int axis, Here here = Here::current());
/// Of two middle elements, the lesser.
Selection median(const Tensor& x, int axis = -1, Here here = Here::current());

} // namespace ingot
