// The route of an ordered sum among the ranks of a group, and its time on a cluster.
// runtime/ranks/ordered_sum.h has its messages.
#pragma once

#include <ingot/cluster.h>

#include <algorithm>
#include <cstdint>

namespace ingot {

/// Pieces, and the tensors within one, start on multiples of this many bytes.
inline constexpr int64_t kPieceAlignment = 16;
/// A member sends all its parts in at most this many pieces.
inline constexpr int64_t kMostPieces = 1 << 24;

/// The staging that a CPU's rank has for all reductions: little enough to stay in the cache until
/// it is summed.
constexpr int64_t cpuStagingBytes(int64_t ranks) { return std::max<int64_t>(4 << 20, 64 * ranks); }

/// As `Order` in runtime/format/program.fbs.
struct OrderedRoute {
  /// A piece from each member of the node, and of the running sum as it comes and as it goes.
  int64_t stagingBytes() const { return (nodeSize + 2) * pieceBytes; }

  int64_t nodeSize;
  int64_t pieceBytes;
};

// All groups of `size` ranks that are `stride` apart sum at once, and each member has `bytes` of
// parts. The cluster is one that `withUsualRates` has given.

/// From node to node where that spares the network and is no slower; otherwise straight to the
/// owners.
OrderedRoute orderedRoute(const Cluster& cluster, int64_t bytes, int64_t stride, int64_t size);

double orderedSumSeconds(const Cluster& cluster, int64_t bytes, int64_t stride, int64_t size,
                         OrderedRoute route);
inline double orderedSumSeconds(const Cluster& cluster, int64_t bytes, int64_t stride,
                                int64_t size) {
  return orderedSumSeconds(cluster, bytes, stride, size,
                           orderedRoute(cluster, bytes, stride, size));
}

/// The bytes that the busiest member sends to members of other nodes of its route.
double passedOnBytes(double bytes, int64_t size, int64_t nodeSize);

} // namespace ingot
