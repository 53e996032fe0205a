#pragma once

#include "runtime/base/refuse.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace ingot {

/// A `share` of `total` tokens or samples, but at most `most` unless that is 0.
inline int64_t heldOutCount(int64_t total, double share, int64_t most) {
  if (std::isnan(share) || share < 0 || share >= 1)
    refuse("the share of the data to hold out must be in [0, 1), not {}", share);
  const int64_t count = std::llround(share * static_cast<double>(total));
  return most > 0 ? std::min(count, most) : count;
}

/// The samples in so many passes over `total`, at least one.
inline int64_t samplesInEpochs(double epochs, int64_t total) {
  return std::max<int64_t>(std::llround(std::min(epochs * static_cast<double>(total), 0x1p62)), 1);
}

} // namespace ingot
