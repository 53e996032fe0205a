#pragma once

#include "runtime/base/random.h"

#include <bit>
#include <cstdint>

namespace ingot {

/// Where a random permutation of [0, count) sends `position`, without building it: a Feistel
/// network permutes the next power of four, and is applied until the result is in range.
inline int64_t permuted(uint64_t position, uint64_t count, const RandomStream& random) {
  constexpr int kRounds = 8;
  const unsigned halfBits = (std::bit_width(count) + 1U) / 2;
  const uint64_t half = (uint64_t{1} << halfBits) - 1;
  while (true) {
    for (int round = 0; round < kRounds; ++round) {
      const uint64_t low = position & half;
      const uint64_t high = (position >> halfBits) ^ (random.bits((low * kRounds) + round) & half);
      position = (low << halfBits) | high;
    }
    if (position < count)
      return static_cast<int64_t>(position);
  }
}

} // namespace ingot
