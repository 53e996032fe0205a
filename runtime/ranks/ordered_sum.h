// The messages and additions of an ordered sum, for any device.
//
// The members of the group form N nodes of L. Member l of each node is in charge of *lane* l: the
// parts that the N members at l own. For each piece of its lane it receives the terms of its node's
// members, adds them in order onto the sum from the node before, and passes that on. The first node
// begins with the owners' starts, and the last sends them their results. Node n has piece p in
// round n + p, so all nodes work at once:
//
//   round     0    1    2    3    4
//   node 0    p0   p1   p2
//   node 1         p0   p1   p2
//   owners              p0   p1   p2
//
// A member thus sends about 1 / L of its bytes out of its node. With one node, a lane is a member's
// own part, and the whole is an all-to-all.
#pragma once

#include "runtime/format/format.h"

#include <functional>
#include <vector>

namespace ingot {

/// The space of a buffer in the staging, which has a row of `Order.piece_bytes` for the sum that
/// comes, one for each member of the node, and one for the sum that goes.
inline constexpr uint32_t kStagingSpace = UINT32_MAX;

struct OrderedRound {
  struct Message {
    format::Buffer bytes;
    /// A position in the group.
    int peer;
  };
  struct Sum {
    format::Buffer to;
    std::vector<format::Buffer> terms;
  };

  /// They start together. The n-th send to a peer is that peer's n-th receive from here, in a round
  /// that depends on nothing but earlier ones.
  std::vector<Message> sends, receives;
  /// For when all messages have ended.
  std::vector<Sum> sums;
};

enum class OwnTerms : uint8_t {
  /// A member sends nothing to itself.
  inPlace,
  /// It does, so that a round has at most one sum: of the staging's rows, in whole multiples of 16
  /// bytes.
  staged,
};

/// Visits the rounds of the member at `position`. The collective must have an `order`.
void forEachRound(const format::Collective& collective, int position, OwnTerms own,
                  const std::function<void(const OrderedRound&)>& visit);

} // namespace ingot
