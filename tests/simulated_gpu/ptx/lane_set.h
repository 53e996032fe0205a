// Iteration over the lanes of a mask.
#pragma once

#include "tests/simulated_gpu/ptx/kernel.h"

#include <bit>

namespace ingot::sim {

constexpr bool contains(Mask lanes, int lane) { return ((lanes >> lane) & 1) != 0; }

constexpr int firstLane(Mask lanes) { return std::countr_zero(lanes); }

/// `for (const int lane : LaneSet(mask))`. It is its own iterator.
class LaneSet {
public:
  explicit LaneSet(Mask lanes) : lanes_(lanes) {}

  LaneSet begin() const { return *this; }
  static LaneSet end() { return LaneSet(0); }

  int operator*() const { return firstLane(lanes_); }
  void operator++() { lanes_ &= lanes_ - 1; }
  bool operator==(const LaneSet&) const = default;

private:
  Mask lanes_;
};

} // namespace ingot::sim
