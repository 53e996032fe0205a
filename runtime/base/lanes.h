// A stage's messages travel in order within a *lane*, and lanes are independent. On a GPU a lane is
// a stream and a communicator.
//
// In a single lane, a receive that waits for one neighbour would hold up the sends to the other,
// which stalls the interleaved and the zero-bubble schedule. All ranks still start their messages
// in one order, so none waits in a circle even if a GPU runs its lanes one after another.
#pragma once

namespace ingot {

inline constexpr int kLanes = 7;

/// The stages form a ring, in which a stage's four links to and from its neighbours have four
/// lanes. Messages that skip a stage share the last lane.
constexpr int laneOf(int from, int to, int stages) {
  // Of the edge that leaves a stage. A ring of odd length needs a third colour.
  const auto colourOf = [&](int stage) {
    return stages % 2 == 1 && stage == stages - 1 ? 2 : stage % 2;
  };
  if (to == (from + 1) % stages)
    return colourOf(from);
  return from == (to + 1) % stages ? 3 + colourOf(to) : kLanes - 1;
}

} // namespace ingot
